//! The command line's verbs, run as an operator runs them against real instances.

mod acting;
mod dev;
mod looking;

use anyhow::{Context, Result, ensure};
use sagastream_stack::wait_for;
use serde_json::Value;
use std::process::Stdio;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

/// `sagastream`, with `SAGASTREAM_URL` set to this.
struct Cli<'a>(&'a str);

#[derive(Debug)]
struct Ran {
    code: i32,
    out: String,
    err: String,
}

impl Cli<'_> {
    /// `line` is split at its spaces.
    async fn run(&self, line: &str) -> Result<Ran> {
        self.pipe("", line).await
    }

    async fn pipe(&self, input: &str, line: &str) -> Result<Ran> {
        let mut command = Command::new(env!("CARGO_BIN_EXE_sagastream"));
        command.args(line.split(' ')).env("SAGASTREAM_URL", self.0).env_remove("CLICOLOR_FORCE");
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        child.stdin.take().context("no standard input")?.write_all(input.as_bytes()).await?;
        let output = child.wait_with_output().await?;
        let (out, err) = (String::from_utf8(output.stdout)?, String::from_utf8(output.stderr)?);
        Ok(Ran { code: output.status.code().context("a signal ended it")?, out, err })
    }

    /// Fails unless it ends with `code`. Gives both outputs, with each run of spaces as one.
    async fn expect(&self, code: i32, line: &str) -> Result<String> {
        let ran = self.run(line).await?;
        ensure!(ran.code == code, "`{line}` should end with {code}: {ran:#?}");
        Ok(ran.text())
    }

    async fn json(&self, line: &str) -> Result<Value> {
        let ran = self.run(&format!("{line} --json")).await?;
        ensure!(ran.code == 0, "`{line}` failed: {ran:#?}");
        Ok(serde_json::from_str(&ran.out)?)
    }

    /// Repeats it until its text has `wanted`.
    async fn until(&self, line: &str, wanted: &str) -> Result<Ran> {
        let mut last = String::new();
        let probe = async || {
            let ran = self.run(line).await?;
            last = ran.text();
            if !last.contains(wanted) {
                tokio::time::sleep(std::time::Duration::from_millis(200)).await;
            }
            Ok(last.contains(wanted).then_some(ran))
        };
        wait_for(&format!("`{line}` to say {wanted:?}"), probe)
            .await
            .with_context(|| format!("it said {last}"))
    }
}

impl Ran {
    fn text(&self) -> String {
        let both = format!("{}{}", self.out, self.err);
        both.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
    }
}

#[track_caller]
fn assert_says(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "{phrase:?} is not in:\n{text}");
    }
}
