//! Putting a question to the instance that runs a task, or to those that run them all.

use crate::questions::{self, APPLICATION_HEADER, Covered, Question};
use crate::{Courier, Coverage, Instance, MissingTask};
use axum::http::{Request, header};
use futures_util::future::join_all;
use parking_lot::Mutex;
use sagastream_processor::TaskPhase;
use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use tokio::time::{Instant, timeout, timeout_at};

/// For another instance's answer, and for Kafka to name the owners.
const PATIENCE: Duration = Duration::from_secs(2);

const NOT_THERE: &str = "does not run it now: it is moving, being restored, or waits for Kafka";
const UNREACHABLE: &str = "cannot be reached";
const NO_OWNER: &str = "has no known owner: it is moving, or waits for Kafka";

pub(crate) struct Owners {
    processor: Instance,
    /// The value of [`APPLICATION_HEADER`].
    application: String,
    /// For each task, the other instance that Kafka last named.
    known: Mutex<BTreeMap<u32, String>>,
    http: Courier,
    /// Made at its first use, because loading the system's certificates would slow every start.
    https: LazyLock<reqwest::Result<Courier>>,
}

pub(crate) struct Gathered<T> {
    /// With the address of each one's instance. No task is in two of them, but an instance may have given two.
    pub answers: Vec<(String, T)>,
    pub coverage: Coverage,
}

/// The tasks that are still to be heard of, each with the instance that was last asked and how that failed.
type Unheard = BTreeMap<u32, Option<(String, String)>>;

impl Owners {
    pub(crate) fn new(processor: &Instance) -> Self {
        Self {
            processor: Arc::clone(processor),
            application: questions::application(processor),
            known: Mutex::default(),
            http: Courier::http(),
            https: LazyLock::new(|| Courier::https(reqwest::Client::builder().no_proxy())),
        }
    }

    pub(crate) fn last_known(&self, task: u32) -> Option<String> {
        self.known.lock().get(&task).cloned()
    }

    /// The answer of the saga's owner, or why there is none. Kafka is asked who that is only when the remembered
    /// owner fails.
    pub(crate) async fn ask<Q: Question>(&self, saga_id: &str, question: &Q) -> Result<Q::Answer, String> {
        let task = self.processor.task_of(saga_id);
        if self.own_tasks().contains(&task) {
            return question.answer(&self.processor).await;
        }
        let mut failure: Option<(String, String)> = None;
        for is_second_try in [false, true] {
            if is_second_try {
                self.look_up([task]).await;
            }
            let is_untried = |owner: &String| failure.as_ref().is_none_or(|(failed, _)| failed != owner);
            let Some(owner) = self.last_known(task).filter(is_untried) else { continue };
            match self.fetch(&owner, question).await {
                Ok(Ok(answer)) => return Ok(answer),
                Ok(Err(_)) => failure = Some((owner, NOT_THERE.into())),
                Err(why) => failure = Some((owner, why.into())),
            }
        }
        Err(format!("task {task}, which holds this saga, {}", self.excuse(failure)))
    }

    /// Asks each instance about its own tasks, side by side. This one is always asked.
    pub(crate) async fn gather<T, Q: Question<Answer = Covered<T>>>(
        &self,
        about: impl Fn(Vec<u32>) -> Q,
    ) -> Gathered<T> {
        let mut unheard: Unheard = (0..self.processor.task_count()).map(|task| (task, None)).collect();
        let (own, mut answers) = (self.own_tasks(), Vec::new());
        let others =
            |unheard: &Unheard| Vec::from_iter(unheard.keys().copied().filter(|task| !own.contains(task)));

        let mut shares = self.shares(others(&unheard), &unheard);
        shares.insert(self.address().into(), own.clone());
        answers.extend(self.hear(shares, &about, &mut unheard).await);
        self.look_up(others(&unheard)).await;
        answers.extend(self.hear(self.shares(others(&unheard), &unheard), &about, &mut unheard).await);

        let missing = unheard
            .into_iter()
            .map(|(task, failure)| MissingTask { task, reason: format!("it {}", self.excuse(failure)) });
        let missing: Vec<_> = missing.collect();
        Gathered { answers, coverage: Coverage { partial: !missing.is_empty(), missing } }
    }

    /// Each task under its remembered owner, unless that has just failed to answer for it.
    fn shares(&self, tasks: Vec<u32>, unheard: &Unheard) -> BTreeMap<String, Vec<u32>> {
        let mut shares = BTreeMap::<_, Vec<_>>::new();
        for task in tasks {
            let is_untried =
                |owner: &String| unheard[&task].as_ref().is_none_or(|(failed, _)| failed != owner);
            if let Some(owner) = self.last_known(task).filter(is_untried) {
                shares.entry(owner).or_default().push(task);
            }
        }
        shares
    }

    async fn hear<T, Q: Question<Answer = Covered<T>>>(
        &self,
        shares: BTreeMap<String, Vec<u32>>,
        about: &impl Fn(Vec<u32>) -> Q,
        unheard: &mut Unheard,
    ) -> Vec<(String, T)> {
        let mut asked = Vec::new();
        for (owner, tasks) in &shares {
            asked.push(self.put(owner, about(tasks.clone())));
        }
        let (heard, mut answers) = (join_all(asked).await, Vec::new());
        for ((owner, tasks), answer) in shares.into_iter().zip(heard) {
            let why = answer.as_ref().err().map_or(NOT_THERE, String::as_str);
            unheard.extend(tasks.into_iter().map(|task| (task, Some((owner.clone(), why.into())))));
            if let Ok(Covered { tasks, found }) = answer {
                unheard.retain(|task, _| !tasks.contains(task));
                answers.push((owner, found));
            }
        }
        answers
    }

    async fn put<Q: Question>(&self, owner: &str, question: Q) -> Result<Q::Answer, String> {
        let answer = if owner == self.address() {
            question.answer(&self.processor).await
        } else {
            self.fetch(owner, &question).await?
        };
        answer.map_err(|cause| format!("cannot search it: {cause}"))
    }

    async fn fetch<Q: Question>(
        &self,
        owner: &str,
        question: &Q,
    ) -> Result<Result<Q::Answer, String>, &'static str> {
        let courier = if owner.starts_with("https:") {
            self.https.as_ref().map_err(|_| "cannot be asked, because TLS failed to load here")?
        } else {
            &self.http
        };
        let body = serde_json::to_vec(question).expect("a question has a JSON form");
        let request =
            Request::post(format!("{owner}{}", Q::PATH)).header(header::CONTENT_TYPE, "application/json");
        let exchange = courier.exchange(request.body(body).map_err(|_| UNREACHABLE)?);
        let answer = timeout(PATIENCE + question.patience(), exchange).await;
        let answer = answer.map_err(|_| "does not answer in time")?.map_err(|_| UNREACHABLE)?;
        if answer.headers().get(APPLICATION_HEADER).is_none_or(|named| *named != self.application) {
            return Err("is starting, or is gone: something that is not of this application answers there");
        }
        serde_json::from_slice(answer.body()).map_err(|_| "answers in a form that this release does not know")
    }

    async fn look_up(&self, tasks: impl IntoIterator<Item = u32>) {
        let deadline = Instant::now() + PATIENCE;
        for task in tasks {
            let Ok(owner) = timeout_at(deadline, self.processor.owner_of(task)).await else { return };
            self.known.lock().extend(owner.map(|owner| (task, owner)));
        }
    }

    /// Running or not.
    fn own_tasks(&self) -> Vec<u32> {
        let own = self
            .processor
            .tasks()
            .into_iter()
            .filter(|it| matches!(it.phase, TaskPhase::Running | TaskPhase::Restoring));
        own.map(|report| report.task).collect()
    }

    fn address(&self) -> &str {
        &self.processor.settings().advertise
    }

    fn excuse(&self, failure: Option<(String, String)>) -> String {
        match failure {
            Some((owner, why)) if owner == self.address() => format!("belongs to this instance, which {why}"),
            Some((owner, why)) => format!("last ran on the instance at {owner}, which {why}"),
            None => NO_OWNER.into(),
        }
    }
}
