//! Traces as a real OpenTelemetry collector, Rotel, decodes them; and JSON logs.

use crate::fixture::{Fixture, LAST_ITEM, patient_saga};
use crate::rig::{Api, saga_path};
use anyhow::{Context, Result};
use sagastream_auditor::{DECLINED_CARD, GOOD_CARD};
use sagastream_stack::{DataFolder, Port, Process, Role, wait_for};
use sagastream_transport::header;
use serde_json::{Value, json};
use std::collections::HashMap;
use std::process::Command;

const CALLERS_TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const CALLERS_SPAN: &str = "00f067aa0ba902b7";

fn callers_header() -> String {
    format!("00-{CALLERS_TRACE}-{CALLERS_SPAN}-01")
}

struct Collector {
    process: Process,
    port: Port,
}

#[derive(Clone, Debug)]
struct Span {
    /// With its service first, as in `payment: handle ChargePayment`.
    name: String,
    trace: String,
    parent: String,
}

/// By span id.
type Trace = HashMap<String, Span>;

impl Collector {
    async fn start() -> Result<Self> {
        let port = Port::claim()?;
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/target/tools/rotel-agent"));
        command.args([
            "start",
            "--exporter=blackhole",
            "--debug-log=traces",
            "--debug-log-verbosity=detailed",
        ]);
        command
            .args(["--otlp-grpc-endpoint=127.0.0.1:0", &format!("--otlp-http-endpoint={}", port.address())]);
        let process = Process::spawn(&DataFolder::temporary()?, "collector", command);
        let mut process = process.context("`./dev test` provides the collector")?;
        process.wait_until_ready(async || std::net::TcpStream::connect(port.address()).is_ok()).await?;
        Ok(Self { process, port })
    }

    fn receive_from(&self, command: &mut Command) {
        command.env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", self.port.address()));
    }

    fn spans(&self) -> Result<Trace> {
        let field = |text: &str, name| {
            let line = text.lines().find(|line| line.trim_start().starts_with(name))?;
            Some(line.split_once(':')?.1.trim().to_owned())
        };
        let mut spans = Trace::new();
        for resource in std::fs::read_to_string(self.process.log_path())?.split("ResourceSpans #") {
            let span = |text| {
                let service = resource.split_once("service.name: Str(")?.1.split_once(')')?.0;
                let name = format!("{service}: {}", field(text, "Name ")?);
                let (trace, parent) = (field(text, "Trace ID ")?, field(text, "Parent ID ")?);
                Some((field(text, "ID ")?, Span { name, trace, parent }))
            };
            spans.extend(resource.split("\nSpan #").skip(1).filter_map(span));
        }
        Ok(spans)
    }

    /// Waits until the trace is one tree under `root`, and `is_whole`.
    async fn connected(&self, id: &str, root: &str, is_whole: impl Fn(&Trace) -> bool) -> Result<Trace> {
        let probe = async || {
            let mut trace = self.spans()?;
            trace.retain(|_, span| span.trace == id);
            let tops = trace.values().filter(|span| !trace.contains_key(&span.parent));
            let is_connected = tops.map(|span| &*span.parent).eq([root]);
            Ok((is_connected && is_whole(&trace)).then_some(trace))
        };
        wait_for(&format!("the trace {id}"), probe).await.with_context(|| format!("{:#?}", self.spans()))
    }
}

/// The names from a span up to the trace's top, for each span of that name.
fn lineages<'a>(trace: &'a Trace, name: &str) -> Vec<Vec<&'a str>> {
    let up = |from| std::iter::successors(Some(from), |span: &&Span| trace.get(&span.parent));
    let named = trace.values().filter(|span| span.name == name);
    named.map(|span| up(span).map(|span| &*span.name).collect()).collect()
}

/// Places an order, and gives its saga once that is in `state`.
async fn place(fixture: &Fixture, card: &str, traceparent: Option<&str>, state: &str) -> Result<Value> {
    let order = json!({"customerId": "c-1", "card": card, "items": [{"sku": LAST_ITEM, "qty": 1}]});
    let client = reqwest::Client::builder().no_proxy().build()?;
    let mut request = client.post(fixture.shop.url(Role::Orders) + "/orders").json(&order);
    if let Some(traceparent) = traceparent {
        request = request.header("traceparent", traceparent);
    }
    let accepted: Value = request.send().await?.error_for_status()?.json().await?;
    let path = saga_path(accepted["sagaId"].as_str().context("a saga id")?);
    Api::new(fixture.shop.url(Role::Processor))?.until(&path, |saga| saga["state"] == state).await
}

#[tokio::test]
async fn one_order_makes_one_connected_trace_and_logs_can_be_json() -> Result<()> {
    let collector = Collector::start().await?;
    let adjust =
        |_, command: &mut Command| collector.receive_from(command.env("SAGASTREAM_LOG_FORMAT", "json"));
    let mut fixture = Fixture::start_adjusted(|_| {}, adjust).await?;

    for malformed in [None, Some("00-nonsense-01")] {
        let declined = place(&fixture, DECLINED_CARD, malformed, "CANCELLED").await?;
        let has_ended = |trace: &Trace| {
            let ends = lineages(trace, "orders: handle OrderCancelled");
            ends.iter().any(|end| end.contains(&"inventory: handle ReleaseStock"))
        };
        collector.connected(declined["traceId"].as_str().context("a trace id")?, "", has_ended).await?;
    }

    let api = Api::new(fixture.shop.url(Role::Processor))?;
    let start =
        json!({"sagaId": "by-hand", "saga": "order", "payload": {"order": {}, "stock": {}, "payment": {}}});
    api.post("/sagas", start).await?;
    let by_hand = api.until("/sagas/by-hand", |_| true).await?;
    let started = ["sagastream: handle StartSaga", "sagastream: POST /api/v1/sagas"];
    let has_started = |trace: &Trace| lineages(trace, started[0]) == [started];
    collector.connected(by_hand["traceId"].as_str().context("a trace id")?, "", has_started).await?;

    let confirmed = place(&fixture, GOOD_CARD, Some(&callers_header()), "CONFIRMED").await?;
    assert_eq!(confirmed["traceId"], CALLERS_TRACE);
    // The processor's last spans are still queued, unless the machine is slow.
    fixture.shop.process(Role::Processor).stop().await?;
    let leaves = [
        "orders: handle OrderConfirmed",
        "inventory: handle OrderConfirmed",
        "payment: call for ChargePayment",
    ];
    let has_leaves = |trace: &Trace| leaves.iter().all(|leaf| !lineages(trace, leaf).is_empty());
    let trace = collector.connected(CALLERS_TRACE, CALLERS_SPAN, has_leaves).await?;
    let expected = [
        "orders: handle OrderConfirmed",
        "sagastream: handle PaymentCaptured",
        "payment: handle ChargePayment",
        "sagastream: handle StockReserved",
        "inventory: handle ReserveStock",
        "sagastream: handle StartSaga",
        "orders: POST /orders",
    ];
    assert_eq!(lineages(&trace, leaves[0])[0], expected);

    for role in [Role::Processor, Role::Orders] {
        let log = std::fs::read_to_string(fixture.shop.process(role).log_path())?;
        let whole_lines = log.rsplit_once('\n').context("a line in the log")?.0.lines();
        for line in whole_lines {
            let entry: Value = serde_json::from_str(line).with_context(|| line.to_owned())?;
            assert!(["timestamp", "level", "message"].iter().all(|field| entry[field].is_string()), "{line}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_timers_command_after_a_restore_is_in_the_trace_and_an_untraced_saga_sends_no_header() -> Result<()>
{
    let collector = Collector::start().await?;
    let adjust = |_, command: &mut Command| {
        collector.receive_from(command.env("OTEL_TRACES_SAMPLER", "parentbased_always_off"));
    };
    let saga = patient_saga(&[(r#"timeout = "10m" # charge"#, "timeout = \"500ms\"\nattempts = 30")]);
    let mut fixture = Fixture::start_adjusted(|plan| plan.saga = saga, adjust).await?;

    let untraced = place(&fixture, DECLINED_CARD, None, "CANCELLED").await?;
    assert_eq!(untraced["traceId"], Value::Null);
    let records = [fixture.topics.records("payment.commands")?, fixture.topics.records("order.events")?];
    assert!(records.iter().all(|records| header(&records[0], "traceparent").is_none()));

    fixture.shop.process(Role::Payment).stop().await?;
    let traced = place(&fixture, GOOD_CARD, Some(&callers_header()), "STOCK_RESERVED").await?;
    fixture.shop.process(Role::Processor).stop().await?;
    std::fs::remove_dir_all(fixture.shop.state_dir())?;
    let count_asks = |fixture: &Fixture| {
        let commands = fixture.topics.messages("payment.commands")?.into_iter();
        anyhow::Ok(commands.filter(|it| it.kind == "QueryPayment" && traced["sagaId"] == *it.saga_id).count())
    };
    let before = count_asks(&fixture)?;
    fixture.shop.restart(Role::Processor).await?;
    wait_for("an ask after the restore", async || Ok((count_asks(&fixture)? > before).then_some(()))).await?;
    fixture.shop.restart(Role::Payment).await?;

    let ask = "payment: handle QueryPayment";
    let trace =
        collector.connected(CALLERS_TRACE, CALLERS_SPAN, |it| lineages(it, ask).len() > before).await?;
    for lineage in lineages(&trace, ask) {
        let expected =
            [ask, "sagastream: handle deadline", "sagastream: handle StartSaga", "orders: POST /orders"];
        assert_eq!(lineage, expected);
    }
    assert!(collector.spans()?.values().all(|span| span.trace == CALLERS_TRACE));
    Ok(())
}
