//! Calls to outside systems, from the committed intent to the committed outcome.
//!
//! The intent is the step's row, which holds the command. So the command's offset can be committed at
//! once, and whatever a crash leaves unfinished is found by the sweep.

use crate::protocol::{Answer, State};
use crate::retry::{bury, isolate, persist};
use crate::rows::{self, StepRow};
use crate::step::{AnyOutsideStep, Handler, Route, route_of};
use crate::{Database, Message, Outcome, Result};
use parking_lot::Mutex;
use sagastream_proto::{Intent, topics};
use sagastream_transport::Attempt;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{Semaphore, mpsc};
use tokio_util::sync::CancellationToken;

/// Calls that have begun and are not recorded yet. With this many, commands wait.
const MAX_CALLS: usize = 512;

const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Calls {
    service: String,
    database: Database,
    routes: Vec<Route>,
    places: Semaphore,
    /// The step keys of this instance's calls, and whether each is an undo.
    under_way: Mutex<HashSet<(String, bool)>>,
    /// Bounded by `places`.
    ended: mpsc::UnboundedSender<Ended>,
    /// Ends the calls that are still under way when the service has stopped.
    abandon: CancellationToken,
}

/// A call that has returned.
pub(crate) struct Ended {
    route: usize,
    command: Message,
    /// `None` for an undo.
    outcome: Option<Outcome>,
}

fn is_undo(command: &Message) -> bool {
    command.envelope.intent == Some(Intent::Undo)
}

impl Calls {
    /// The receiver is for [`Calls::record_outcomes`].
    pub(crate) fn new(
        service: String,
        database: Database,
        routes: Vec<Route>,
        abandon: CancellationToken,
    ) -> (Arc<Self>, mpsc::UnboundedReceiver<Ended>) {
        let (ended, receiver) = mpsc::unbounded_channel();
        let (places, under_way) = (Semaphore::new(MAX_CALLS), Mutex::default());
        (Arc::new(Self { service, database, routes, places, under_way, ended, abandon }), receiver)
    }

    /// Begins the call for a command whose intent is committed, once there is room for it.
    pub(crate) async fn start(self: &Arc<Self>, command: Message) {
        let Some((route, step)) = route_of(&self.routes, &command).and_then(|at| Some((at, self.step(at)?)))
        else {
            return tracing::error!(kind = command.kind(), "an unfinished call has no step in this service");
        };
        let place = self.places.acquire().await.expect("the semaphore is never closed");
        if !self.under_way.lock().insert((command.step_key(), is_undo(&command))) {
            return;
        }
        place.forget();
        let (calls, step) = (Arc::clone(self), Arc::clone(step));
        tokio::spawn(self.abandon.clone().run_until_cancelled_owned(async move {
            let call = || async {
                match is_undo(&command) {
                    true => step.undo(&command).await.map(|()| None),
                    false => step.apply(&command).await.map(Some),
                }
            };
            match persist(call).await {
                // With no receiver the service has stopped, and the next sweep calls again.
                Ok(outcome) => drop(calls.ended.send(Ended { route, command, outcome })),
                Err(attempts) => {
                    calls.give_up(&command, attempts).await;
                    calls.release(&command);
                }
            }
        }));
    }

    /// Commits the outcomes of calls as they end, as many at once as there are.
    pub(crate) async fn record_outcomes(self: Arc<Self>, mut receiver: mpsc::UnboundedReceiver<Ended>) {
        let mut ended = Vec::new();
        while receiver.recv_many(&mut ended, MAX_CALLS).await > 0 {
            ended.sort_by_key(|call| call.route);
            for same_step in ended.chunk_by(|a, b| a.route == b.route) {
                for (call, attempts) in isolate(same_step, |batch| self.record(batch)).await.1 {
                    self.give_up(&call.command, attempts).await;
                }
            }
            ended.drain(..).for_each(|call| self.release(&call.command));
        }
    }

    /// Takes over the calls that an instance began and didn't finish.
    pub(crate) async fn sweep(self: Arc<Self>) {
        loop {
            let overdue = rows::take_overdue(&self.database, &self.service, MAX_CALLS as i64).await;
            let overdue =
                overdue.inspect_err(|error| tracing::warn!(%error, "cannot sweep")).unwrap_or_default();
            let more = overdue.len() == MAX_CALLS;
            for command in overdue.into_iter().flat_map(|record| record.read()) {
                self.start(command).await;
            }
            if !more {
                tokio::time::sleep(SWEEP_INTERVAL).await;
            }
        }
    }

    /// Waits until no call is under way.
    pub(crate) async fn idle(&self) {
        drop(self.places.acquire_many(MAX_CALLS as u32).await);
    }

    fn step(&self, route: usize) -> Option<&Arc<dyn AnyOutsideStep>> {
        match &self.routes[route].handler {
            Handler::Outside(step) => Some(step),
            Handler::Local(_) => None,
        }
    }

    /// The calls are all of one step.
    async fn record(&self, ended: &[Ended]) -> Result<()> {
        let route = ended[0].route;
        let mut tx = self.database.begin().await?;
        let commands: Vec<_> = ended.iter().map(|call| &call.command).collect();
        let found = rows::lock(&mut tx, &commands).await?;
        let (mut changed, mut applied, mut undone) = (Vec::new(), Vec::new(), Vec::new());
        for (Ended { command, outcome, .. }, row) in ended.iter().zip(found) {
            let (row, answer) = match (row.map(|row| row.state), outcome) {
                (Some(State::Calling), Some(outcome)) => {
                    if let Outcome::Applied(payload) = outcome {
                        applied.push((command, payload.as_slice()));
                    }
                    StepRow::after(command, outcome.clone())
                }
                (Some(State::Reversing), None) => {
                    undone.push(command);
                    (StepRow::new(command, State::Undone), Answer::Undone)
                }
                // Another call for the same step was recorded first.
                _ => continue,
            };
            let reply = rows::reply(&self.routes[route].types, command, answer, Some(&row));
            tx.publish(topics::replies(&self.service), reply)?;
            changed.push((command, row));
        }
        let step = self.step(route).expect("only an outside step is called");
        step.record(&mut tx, &applied, &undone).await?;
        rows::update(&mut tx, changed);
        tx.commit().await
    }

    /// The outcome stays unknown: the next command for the step has the call made again.
    async fn give_up(&self, command: &Message, attempts: Vec<Attempt>) {
        let letter = command.dead_letter(attempts);
        bury(&self.database, &self.service, &[letter], |tx| rows::suspend_call(tx, command)).await;
    }

    fn release(&self, command: &Message) {
        self.under_way.lock().remove(&(command.step_key(), is_undo(command)));
        self.places.add_permits(1);
    }
}
