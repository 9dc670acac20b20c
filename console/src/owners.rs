//! Asking the instance that runs a task.

use crate::Instance;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use sagastream_processor::Unavailable;
use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

/// Answers from the instance's own tasks alone, so a query makes one hop at most. The id is the whole query
/// string: in a path, `.` and `..` would not survive.
pub(crate) const OWN_SAGA_PATH: &str = "/internal/v1/saga";

/// Names the application that answers, because an address can pass to another.
pub(crate) const APPLICATION_HEADER: &str = "sagastream-application";

const PATIENCE: Duration = Duration::from_secs(2);

/// Why a task's owner gave no answer.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Unanswered {
    #[error(transparent)]
    NoOwner(Unavailable),
    #[error("task {task}, which holds this saga, last ran on the instance at {owner}, which {why}")]
    Owner { task: u32, owner: String, why: &'static str },
}

pub(crate) struct Owners {
    /// The value of [`APPLICATION_HEADER`].
    pub application: String,
    /// For each task, the instance that last answered for it.
    known: Mutex<BTreeMap<u32, String>>,
    /// Made at its first use, because loading the system's certificates would slow every start.
    client: LazyLock<reqwest::Result<reqwest::Client>>,
}

impl Owners {
    pub(crate) fn new(processor: &Instance) -> Self {
        let client = || {
            let direct = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
            direct.timeout(PATIENCE).build()
        };
        Self {
            application: escape(&processor.application()),
            known: Mutex::default(),
            client: LazyLock::new(client),
        }
    }

    /// The answer of the task's owner about one saga. Kafka is asked who that is only when the remembered
    /// owner fails.
    pub(crate) async fn ask(
        &self,
        processor: &Instance,
        task: u32,
        id: &str,
    ) -> Result<Response, Unanswered> {
        let remembered = self.known.lock().get(&task).cloned();
        let mut failure = None;
        if let Some(owner) = remembered {
            match self.fetch(&owner, id).await {
                Ok(answer) => return Ok(answer),
                Err(why) => failure = Some((owner, why)),
            }
            self.known.lock().remove(&task);
        }
        let owner = processor.owner_of(task).await.ok_or(Unanswered::NoOwner(Unavailable { task }))?;
        let answer = match failure {
            Some((failed, why)) if failed == owner => Err(why),
            _ => self.fetch(&owner, id).await,
        };
        let answer = answer.map_err(|why| Unanswered::Owner { task, owner: owner.clone(), why })?;
        self.known.lock().insert(task, owner);
        Ok(answer)
    }

    async fn fetch(&self, owner: &str, id: &str) -> Result<Response, &'static str> {
        const UNREACHABLE: &str = "cannot be reached";
        let client = self.client.as_ref().map_err(|_| "cannot be asked, because TLS failed to load here")?;
        let url = format!("{owner}{OWN_SAGA_PATH}?{}", escape(id));
        let answer = client.get(url).send().await.map_err(|_| UNREACHABLE)?;
        if answer.headers().get(APPLICATION_HEADER).is_none_or(|named| *named != self.application) {
            return Err("is gone: something that is not of this application answers there");
        }
        let status = answer.status();
        if ![StatusCode::OK, StatusCode::NOT_FOUND].contains(&status) {
            return Err("does not run it now: it is moving, being restored, or waits for Kafka");
        }
        let body = answer.bytes().await.map_err(|_| UNREACHABLE)?;
        Ok((status, [(header::CONTENT_TYPE, "application/json")], body).into_response())
    }
}

fn escape(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}
