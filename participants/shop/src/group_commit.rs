//! Many requests, one wait for the disk: those that come during a commit share the next.

use crate::http::{Answer, Problem};
use axum::http::StatusCode;
use tokio::sync::{mpsc, oneshot};

const MAX_BATCH: usize = 1_000;

/// With this many requests waiting, more are refused.
const MAX_WAITING: usize = 20_000;

type Job<Q, A> = (Q, oneshot::Sender<Answer<A>>);

/// Where requests of type `Q` are handed in, to be answered with an `A`.
pub(crate) struct Queue<Q, A>(mpsc::Sender<Job<Q, A>>);

/// Where they come out.
pub(crate) struct Batches<Q, A>(mpsc::Receiver<Job<Q, A>>);

/// Those who wait for one batch.
pub(crate) struct Waiting<A>(Vec<oneshot::Sender<Answer<A>>>);

pub(crate) fn queue<Q, A>() -> (Queue<Q, A>, Batches<Q, A>) {
    let (sender, receiver) = mpsc::channel(MAX_WAITING);
    (Queue(sender), Batches(receiver))
}

impl<Q, A> Clone for Queue<Q, A> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<Q, A> Queue<Q, A> {
    pub(crate) async fn submit(&self, request: Q) -> Answer<A> {
        let away =
            || Problem::new(StatusCode::SERVICE_UNAVAILABLE, "too busy, or stopping: send the request again");
        let (sender, answer) = oneshot::channel();
        self.0.try_send((request, sender)).map_err(|_| away())?;
        answer.await.map_err(|_| away())?
    }
}

impl<Q, A> Batches<Q, A> {
    /// Waits for a request and takes those that are there with it. `None` once every queue is dropped.
    pub(crate) async fn next(&mut self) -> Option<(Vec<Q>, Waiting<A>)> {
        let mut jobs = Vec::new();
        self.0.recv_many(&mut jobs, MAX_BATCH).await;
        let (requests, waiting): (Vec<_>, _) = jobs.into_iter().unzip();
        (!requests.is_empty()).then_some((requests, Waiting(waiting)))
    }

    /// Whether no request is waiting.
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<A> Waiting<A> {
    /// Gives each request its answer, in order. A client may have hung up.
    pub(crate) fn answer(self, answers: impl IntoIterator<Item = Answer<A>>) {
        self.0.into_iter().zip(answers).for_each(|(client, answer)| drop(client.send(answer)));
    }
}
