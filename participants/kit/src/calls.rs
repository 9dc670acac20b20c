//! Calls to outside systems, from the committed intent to the committed outcome.
//!
//! The intent is the step's row, which holds the command. So the command's offset can be committed at
//! once, and whatever a crash or an outage leaves unfinished is found by the sweep. A look-up or a void
//! that a crash cuts short has no answer, and the saga asks again.

use crate::outside::{AnyOutsideStep, Errand, Heard};
use crate::retry::{Backoff, bury, isolate, persist};
use crate::round::Round;
use crate::rows::{self, StepRow};
use crate::step::{Handler, Route, route_of};
use crate::{Database, Error, Message, Metrics, Outcome, Result, sweep};
use parking_lot::Mutex;
use sagastream_proto::protocol::{Action, Answer, Finding, State, decide, learn};
use sagastream_proto::{Intent, topics};
use sagastream_transport::Attempt;
use sagastream_transport::telemetry::SpanKind;
use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use tokio::sync::{Semaphore, mpsc};
use tokio_util::sync::CancellationToken;

/// Calls that have begun and are not recorded yet. With this many, commands wait.
const MAX_CALLS: usize = 512;

const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

/// An outage fails every call, and is logged this often.
const WARNING_INTERVAL: Duration = Duration::from_secs(30);

pub(crate) struct Calls {
    service: String,
    database: Database,
    metrics: Metrics,
    routes: Vec<Route>,
    places: Semaphore,
    /// This instance's calls, by step key, except for questions.
    under_way: Mutex<HashSet<(String, Errand)>>,
    /// Bounded by `places`.
    ended: mpsc::UnboundedSender<Ended>,
    /// Ends the calls that are still under way when the service has stopped.
    abandon: CancellationToken,
    warned_at: Mutex<Option<Instant>>,
}

pub(crate) struct Call {
    pub(crate) command: Message,
    pub(crate) errand: Errand,
    /// The sweep made it: the command may have been acted on, and answered, before.
    pub(crate) swept: bool,
}

impl Call {
    /// Whether its command waits for an answer, whatever the outside system says.
    fn is_question(&self) -> bool {
        matches!(self.errand, Errand::LookUp | Errand::Void)
    }

    /// Each attempt of a traced call is a span, which the step can pass on to its outside system.
    async fn attempt(&self, step: &dyn AnyOutsideStep, again: bool) -> Result<Heard> {
        if self.command.trace().is_none() {
            return step.call(self.errand, again, &self.command).await;
        }
        let mut command = self.command.clone();
        let mut span = command.enter_span(SpanKind::Client, "call for");
        let heard = step.call(self.errand, again, &command).await.inspect_err(|error| span.fail(error));
        span.end();
        heard
    }
}

/// A call that has returned.
pub(crate) struct Ended {
    route: usize,
    call: Call,
    heard: Heard,
}

impl Calls {
    /// The receiver is for [`Calls::record_outcomes`].
    pub(crate) fn new(
        service: String,
        database: Database,
        metrics: Metrics,
        routes: Vec<Route>,
        abandon: CancellationToken,
    ) -> (Arc<Self>, mpsc::UnboundedReceiver<Ended>) {
        let (ended, receiver) = mpsc::unbounded_channel();
        let (places, under_way, warned_at) = (Semaphore::new(MAX_CALLS), Mutex::default(), Mutex::default());
        let calls = Self { service, database, metrics, routes, places, under_way, ended, abandon, warned_at };
        (Arc::new(calls), receiver)
    }

    /// Begins a call whose intent is committed, once there is room for it.
    pub(crate) async fn start(self: &Arc<Self>, call: Call) {
        let Some(route) = route_of(&self.routes, &call.command).filter(|&at| self.step(at).is_some()) else {
            let kind = call.command.kind();
            return tracing::error!(kind, "an unfinished call has no step in this service");
        };
        let place = self.places.acquire().await.expect("the semaphore is never closed");
        if !call.is_question() && !self.under_way.lock().insert((call.command.step_key(), call.errand)) {
            return;
        }
        place.forget();
        let calls = Arc::clone(self);
        tokio::spawn(self.abandon.clone().run_until_cancelled_owned(async move {
            let heard = calls.make(route, &call).await;
            if heard.0 == Finding::Inconclusive && !call.is_question() {
                return calls.release(&call);
            }
            // With no receiver the service has stopped, and the next sweep looks the key up.
            drop(calls.ended.send(Ended { route, call, heard }));
        }));
    }

    /// Commits the outcomes of calls as they end, as many at once as there are.
    pub(crate) async fn record_outcomes(self: Arc<Self>, mut receiver: mpsc::UnboundedReceiver<Ended>) {
        let mut ended = Vec::new();
        while receiver.recv_many(&mut ended, MAX_CALLS).await > 0 {
            while let Some(route) = ended.first().map(|first| first.route) {
                let mut keys = HashSet::new();
                let is_next = |it: &mut Ended| it.route == route && keys.insert(it.call.command.step_key());
                let round: Vec<_> = ended.extract_if(.., is_next).collect();
                let (reversals, failed) = isolate(&round, |batch| self.record(batch)).await;
                for (Ended { call, .. }, attempts) in failed {
                    self.give_up(&call.command, attempts).await;
                }
                for command in reversals.concat() {
                    let call = Call { command: command.clone(), errand: Errand::Reverse, swept: false };
                    // It may have to wait for a place, and only this task frees them.
                    let calls = Arc::clone(&self);
                    tokio::spawn(async move { calls.start(call).await });
                }
                round.iter().for_each(|ended| self.release(&ended.call));
            }
        }
    }

    /// Takes up the calls whose outcome is unknown, whichever instance began them.
    pub(crate) async fn sweep(self: Arc<Self>, horizon: Duration) {
        loop {
            let due = sweep::take_due(&self.database, &self.service, horizon, MAX_CALLS as i64).await;
            let due = due.inspect_err(|error| self.warn("cannot sweep", error)).unwrap_or_default();
            let more = due.len() == MAX_CALLS;
            for call in due {
                self.start(call).await;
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

    fn step(&self, route: usize) -> Option<&dyn AnyOutsideStep> {
        match &self.routes[route].handler {
            Handler::Outside(step) => Some(&**step),
            Handler::Local(_) => None,
        }
    }

    /// An outage is not waited out here: the sweep calls again, unless the step is blocked by then.
    async fn make(&self, route: usize, call: &Call) -> Heard {
        let step = self.step(route).expect("only an outside step is called");
        let again = AtomicBool::new(call.swept);
        let attempt = || async {
            match call.attempt(step, again.swap(true, Ordering::Relaxed)).await {
                Err(error @ Error::Unavailable(_)) => {
                    self.warn("a call's outcome is unknown", &error);
                    if let Some(wait) = error.wait() {
                        self.postpone(&call.command, wait).await;
                    }
                    Ok(Heard::NOTHING)
                }
                result => result,
            }
        };
        match persist(attempt).await {
            Ok(heard) => return heard,
            Err(attempts) if matches!(call.errand, Errand::Apply | Errand::Reverse) => {
                self.give_up(&call.command, attempts).await;
            }
            Err(attempts) => {
                let (key, error) = (call.command.step_key(), attempts.last().map(|attempt| &attempt.error));
                tracing::error!(key, error, "cannot find out what became of a call");
            }
        }
        Heard::NOTHING
    }

    /// An outage of Postgres is waited out, so that the sweep that follows it finds the wait.
    async fn postpone(&self, command: &Message, wait: Duration) {
        let (asked_at, mut backoff) = (Instant::now(), Backoff::default());
        let left = || wait.saturating_sub(asked_at.elapsed());
        while let Err(error) = sweep::postpone(&self.database, command, left()).await {
            backoff.pause("postponing a call", &error).await;
        }
    }

    /// The calls are all of one step, and each of another row. Returns the undos that found their step
    /// applied, and must now reverse it.
    async fn record<'a>(&self, ended: &'a [Ended]) -> Result<Vec<&'a Message>> {
        let (route, topic) = (ended[0].route, topics::replies(&self.service));
        let mut round = Round::new(self.database.begin().await?, self.routes[route].types, &topic);
        let commands: Vec<_> = ended.iter().map(|ended| &ended.call.command).collect();
        let found = rows::lock(&mut round.tx, &commands).await?;
        let (mut applied, mut undone, mut reversals) = (Vec::new(), Vec::new(), Vec::new());
        for (Ended { call, heard, .. }, row) in ended.iter().zip(found) {
            let Some(row) = row else { continue };
            let (command, state) = (&call.command, learn(row.state, heard.0));
            match (state, &heard.1) {
                _ if state == row.state => {}
                (State::Applied, Some(Outcome::Applied(payload))) => applied.push((command, &payload[..])),
                (State::Undone, _) => undone.push(command),
                _ => {}
            }
            if conclude(&mut round, call, row, heard)? {
                reversals.push(command);
            }
        }
        let step = self.step(route).expect("only an outside step is called");
        step.record(&mut round.tx, &applied, &undone).await?;
        round.commit(&self.metrics).await?;
        Ok(reversals)
    }

    /// The outcome stays unknown: the next command for the step has the call made again.
    async fn give_up(&self, command: &Message, attempts: Vec<Attempt>) {
        let letter = command.dead_letter(attempts);
        bury(&self.database, &self.metrics, &self.service, &[letter], |tx| sweep::suspend(tx, command)).await;
    }

    fn release(&self, call: &Call) {
        self.under_way.lock().remove(&(call.command.step_key(), call.errand));
        self.places.add_permits(1);
    }

    fn warn(&self, what: &str, error: &Error) {
        let mut warned_at = self.warned_at.lock();
        if warned_at.is_none_or(|at| at.elapsed() > WARNING_INTERVAL) {
            *warned_at = Some(Instant::now());
            tracing::warn!(%error, "{what}, and the sweep will try again");
        }
    }
}

/// Moves a row on by what was heard, and answers the call's command by the table. Returns whether the
/// step must now be reversed.
fn conclude<'a>(round: &mut Round<'a, '_>, call: &'a Call, row: StepRow, heard: &Heard) -> Result<bool> {
    let (command, before, state) = (&call.command, row.state, learn(row.state, heard.0));
    let intent = command.envelope.intent.unwrap_or(Intent::Do);
    let action = decide(Some(state), intent);
    if action == Action::Reverse {
        round.update(command, StepRow::new(command, State::Reversing));
        return Ok(true);
    }
    let row = match (state, &heard.1) {
        (State::Applied | State::Refused, Some(outcome)) if state != before => {
            StepRow::after(command, outcome.clone()).0
        }
        _ => row.with_state(state),
    };
    // The sweep speaks only when it has news.
    if !call.swept || action != decide(Some(before), intent) {
        let answer = if let Action::Say(answer) = action { answer } else { Answer::StillWorking };
        round.reply(command, answer, Some(&row))?;
    }
    match state {
        _ if state == before => {}
        State::Watched => rows::overwrite(&mut round.tx, command, &row),
        _ => round.update(command, row),
    }
    Ok(false)
}
