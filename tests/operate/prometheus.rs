//! The metrics, the alert rules and the dashboard, as Prometheus's own `promtool` judges them.

use crate::fixture::{Fixture, last_item};
use crate::rig::{Api, impatient_saga};
use anyhow::{Context, Result, ensure};
use sagastream_auditor::{DECLINED_CARD, GOOD_CARD};
use sagastream_stack::{Port, Role, wait_for};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::io::{Seek, Write};
use std::process::Command;

const RULES: &str = include_str!("../../deploy/prometheus/rules.yml");
const DASHBOARD: &str = include_str!("../../deploy/grafana/dashboard.json");

fn promtool(args: &[&str], input: &str) -> Result<()> {
    let mut stdin = tempfile::tempfile()?;
    stdin.write_all(input.as_bytes())?;
    stdin.rewind()?;
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/target/tools/promtool"));
    let output = command.args(args).stdin(stdin).output().context("`./dev test` provides promtool")?;
    let said = String::from_utf8([output.stdout, output.stderr].concat())?;
    ensure!(output.status.success(), "promtool {args:?}: {said}");
    Ok(())
}

fn metrics_named_in(text: &str) -> BTreeSet<&str> {
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    words.filter(|word| word.starts_with("sagastream_") || word.starts_with("shop_")).collect()
}

#[test]
fn the_rules_are_valid_and_a_stalled_relay_fires() -> Result<()> {
    promtool(&["check", "rules", "deploy/prometheus/rules.yml"], "")?;
    promtool(&["test", "rules", "deploy/prometheus/rules.test.yml"], "")
}

#[test]
fn every_alert_has_its_runbook() -> Result<()> {
    let operations = std::fs::read_to_string("docs/operations.md")?;
    let alerts: Vec<_> = RULES.split("- alert: ").skip(1).collect();
    assert!(!alerts.is_empty());
    for alert in alerts {
        let name = alert.lines().next().context("a name")?;
        assert!(alert.contains(&format!("runbook: docs/operations.md#{}\n", name.to_lowercase())), "{name}");
        assert!(operations.contains(&format!("# {name}\n")), "{name} has no runbook");
    }
    Ok(())
}

#[test]
fn every_query_of_the_dashboard_parses() -> Result<()> {
    let dashboard: Value = serde_json::from_str(DASHBOARD)?;
    let panels = dashboard["panels"].as_array().context("panels")?;
    let targets = panels.iter().filter_map(|panel| panel["targets"].as_array()).flatten();
    let rule = |(number, target): (usize, &Value)| {
        let query = target["expr"].as_str()?.replace("$__rate_interval", "1m").replace("$job", "shop");
        Some(json!({"record": format!("query:{number}"), "expr": query}))
    };
    let rules: Vec<_> = targets.enumerate().map(rule).collect::<Option<_>>().context("a query")?;
    assert!(rules.len() > panels.len() / 2);
    let file = json!({"groups": [{"name": "dashboard", "rules": rules}]});
    promtool(&["check", "rules", "/dev/stdin"], &file.to_string())
}

#[tokio::test]
async fn the_real_metrics_are_valid_and_documented_and_have_every_series_that_is_charted_or_alerted_on()
-> Result<()> {
    let nobody = Port::claim()?;
    let webhook = format!("http://{}", nobody.address());
    let adjust = |role, command: &mut Command| {
        if role == Role::Processor {
            command.args(["--alert-webhook", &webhook]);
        }
    };
    let mut fixture = Fixture::start_adjusted(|plan| plan.saga = impatient_saga(), adjust).await?;
    fixture.place(last_item(1, DECLINED_CARD, &[])).await?;
    fixture.place(last_item(2, GOOD_CARD, &[])).await?;
    let [processor, orders, inventory, payment] =
        [Role::Processor, Role::Orders, Role::Inventory, Role::Payment].map(|role| fixture.shop.url(role));
    let scrape = async |url: &String| Api::new(url.clone())?.text("/metrics").await;
    let have_ended = async || {
        let text = scrape(&orders).await?;
        let once = |status| text.contains(&format!("shop_order_seconds_count{{status=\"{status}\"}} 1\n"));
        Ok((once("CANCELLED") && once("REJECTED")).then_some(()))
    };
    wait_for("each order's latency", have_ended).await?;
    let of_payment = scrape(&payment).await?;

    fixture.shop.process(Role::Payment).kill();
    fixture.place(last_item(1, GOOD_CARD, &[])).await?;
    let wanted = &metrics_named_in(RULES) | &metrics_named_in(DASHBOARD);
    let mut missing = Vec::new();
    let have_all = async || {
        let texts = [scrape(&processor).await?, scrape(&orders).await?, scrape(&inventory).await?];
        let series =
            texts.iter().flat_map(|text| text.lines()).filter_map(|line| line.split(['{', ' ']).next());
        missing = wanted.difference(&series.collect()).map(ToString::to_string).collect();
        Ok(missing.is_empty().then_some(texts))
    };
    let texts =
        wait_for("every series", have_all).await.with_context(|| format!("{missing:?} are missing"))?;

    let documented = metrics_named_in(include_str!("../../docs/telemetry.md"));
    for text in texts.iter().chain([&of_payment]) {
        promtool(&["check", "metrics"], text)?;
        for name in text.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()) {
            assert!(documented.contains(name), "{name} is not in docs/telemetry.md");
        }
    }
    Ok(())
}
