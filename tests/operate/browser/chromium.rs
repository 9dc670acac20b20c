//! Headless Chromium, driven over WebDriver's HTTP protocol.

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, geteuid, getpgid};
use sagastream_stack::{DataFolder, PATIENCE, Port, Process, wait_for};
use serde_json::{Value, json};
use std::process::Command;

pub(super) const ENTER: &str = "\u{e007}";
pub(super) const TAB: &str = "\u{e004}";
pub(super) const ESCAPE: &str = "\u{e00c}";

/// The browser reaches nothing but the pages that it is sent to.
const FLAGS: [&str; 8] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
];

/// A browser on one console. It ends with this value.
pub(super) struct Browser {
    client: reqwest::Client,
    session: String,
    console: String,
    driver: Process,
    _port: Port,
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Chromium would outlive its driver. The two have a process group to themselves.
        let driver = self.driver.id().map(|id| Pid::from_raw(id.cast_signed()));
        if let Some(Ok(group)) = driver.map(|driver| getpgid(Some(driver))) {
            let _ = killpg(group, Signal::SIGKILL);
        }
    }
}

impl Browser {
    pub(super) async fn start(console: &str) -> Result<Self> {
        let (folder, port) = (DataFolder::temporary()?, Port::claim()?);
        let mut command = Command::new("chromedriver");
        command.arg(format!("--port={}", port.address().port())).env("TMPDIR", folder.path());
        let mut driver =
            Process::spawn(&folder, "chromedriver", command).context("./dev test installs it")?;
        let client = reqwest::Client::builder().no_proxy().timeout(PATIENCE).build()?;
        let url = format!("http://{}", port.address());
        driver.wait_until_ready(async || client.get(format!("{url}/status")).send().await.is_ok()).await?;

        let mut flags = Vec::from(FLAGS.map(String::from));
        flags.push(format!("--user-data-dir={}", folder.subfolder("profile")?.display()));
        flags.push("--window-size=1400,900".into());
        // Chromium will not start its sandbox as root.
        flags.extend(geteuid().is_root().then(|| "--no-sandbox".into()));
        let wishes = json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "ALL"}});
        let session = format!("{url}/session");
        let mut browser = Self { client, session, console: console.into(), driver, _port: port };
        let made = browser.post("", json!({"capabilities": {"alwaysMatch": wishes}})).await?;
        browser.session += &format!("/{}", made["sessionId"].as_str().context("a session's id")?);
        Ok(browser)
    }

    async fn post(&self, path: &str, body: Value) -> Result<Value> {
        let answer = self.client.post(format!("{}{path}", self.session)).json(&body);
        let answer = answer.send().await?;
        let (status, value) = (answer.status(), answer.json::<Value>().await?["value"].take());
        ensure!(status.is_success(), "WebDriver's {path} gave {status}: {}", value["message"]);
        Ok(value)
    }

    /// Goes to a page, and waits until it has loaded or failed to.
    pub(super) async fn open(&self, path: &str) -> Result<()> {
        self.post("/url", json!({"url": format!("{}{path}", self.console)})).await?;
        self.reads("main:not([data-state=loading])", "").await.map(drop)
    }

    pub(super) async fn back(&self) -> Result<()> {
        self.post("/back", json!({})).await.map(drop)
    }

    /// The value of a JavaScript expression on the page.
    pub(super) async fn value(&self, expression: &str) -> Result<Value> {
        self.post("/execute/sync", json!({"script": format!("return {expression}"), "args": []})).await
    }

    /// Waits for a visible element that matches `selector` and has `words` in its text.
    async fn find(&self, selector: &str, words: &str) -> Result<(Value, String)> {
        let script = "const [selector, words] = arguments;
            const text = (element) => element.innerText ?? element.textContent;
            const found = [...document.querySelectorAll(selector)]
                .find((element) => element.checkVisibility() && text(element).includes(words));
            return found && [found, text(found)];";
        let search = json!({"script": script, "args": [selector, words]});
        // A script fails if the page is left while it runs.
        let probe = async || {
            let found = self.post("/execute/sync", search.clone()).await;
            Ok(found.ok().and_then(|found| serde_json::from_value(found).ok()))
        };
        let found = wait_for(&format!("{words:?} in {selector}"), probe).await;
        if found.is_err() {
            let page = self.value("location.href + ' ' + document.body.innerText").await?;
            return found.context(format!("the page is {page}, and its errors {:?}", self.errors().await?));
        }
        found
    }

    /// Waits until an element shows `words`, and gives its whole text.
    pub(super) async fn reads(&self, selector: &str, words: &str) -> Result<String> {
        Ok(self.find(selector, words).await?.1)
    }

    /// Clicks the element that shows `words`, once there is one.
    pub(super) async fn click(&self, selector: &str, words: &str) -> Result<()> {
        let (element, _) = self.find(selector, words).await?;
        let id = element["element-6066-11e4-a52e-4f735466cecf"].as_str().context("an element's id")?;
        self.post(&format!("/element/{id}/click"), json!({})).await.map(drop)
    }

    /// Presses each key in turn, wherever the focus is.
    pub(super) async fn press(&self, keys: &str) -> Result<()> {
        let stroke = |key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key}));
        let strokes: Vec<_> = keys.chars().flat_map(stroke).collect();
        let keyboard = json!({"type": "key", "id": "keyboard", "actions": strokes});
        self.post("/actions", json!({"actions": [keyboard]})).await.map(drop)
    }

    /// What the pages have logged since the last call: exceptions, breaches of their policy and files that did
    /// not load. An error from the API is none of these, since a page shows it.
    pub(super) async fn errors(&self) -> Result<Vec<String>> {
        let log: Vec<Value> =
            serde_json::from_value(self.post("/se/log", json!({"type": "browser"})).await?)?;
        let api = format!("{}/api/", self.console);
        let messages = log.iter().filter(|entry| entry["level"] == "SEVERE").filter_map(|entry| {
            let message = entry["message"].as_str()?;
            (entry["source"] != "network" || !message.starts_with(&api)).then(|| message.to_owned())
        });
        Ok(messages.collect())
    }
}
