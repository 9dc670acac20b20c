//! The checker against the real machine with a fault wrapped around its inputs or effects.

use super::{Real, Report, Subject, Unsafe, WORK_LIMIT, check_subject};
use crate::{Applied, Definition, Effects, Gates, Input, Machine, Rejection, Saga, Tally};
use sagastream_proto::{Envelope, Intent, Timestamp};

const ORDER: &str = include_str!("../../sagas/order.toml");

#[derive(Clone, Copy)]
enum Seeded {
    /// A reply of the first type is read as one of the second.
    Misreads(&'static str, &'static str),
    /// Changes each message that is sent, or drops it by returning false.
    Sends(fn(&mut Envelope<'_>) -> bool),
    RepeatsEvents,
    IgnoresRepliesAfterTheEnd,
    IgnoresDeadlines,
    RaisesNoAlert,
    /// An input that would park the saga leaves its step with nothing to wait for.
    LosesTimers,
}

struct Tampered<'a, E>(Seeded, &'a mut E);

impl<E: Effects> Effects for Tampered<'_, E> {
    fn send(&mut self, topic: &str, envelope: &Envelope<'_>) {
        let mut envelope = envelope.clone();
        let copies = match self.0 {
            Seeded::Sends(change) => usize::from(change(&mut envelope)),
            Seeded::RepeatsEvents if envelope.intent.is_none() => 2,
            _ => 1,
        };
        (0..copies).for_each(|_| self.1.send(topic, &envelope));
    }

    fn tally(&mut self, tally: Tally) {
        if !matches!(self.0, Seeded::RaisesNoAlert) {
            self.1.tally(tally);
        }
    }
}

impl Subject for Seeded {
    fn apply(
        &self,
        machine: &Machine,
        gates: &mut Gates,
        saga: &mut Option<Saga>,
        input: Input<'_>,
        now: Timestamp,
        effects: &mut impl Effects,
    ) -> Result<Applied, Rejection> {
        let misread;
        let input = match (*self, input) {
            (Self::Misreads(sent, read), Input::Reply { topic, envelope }) if envelope.kind == sent => {
                misread = Envelope { kind: read.into(), ..envelope.clone() };
                Input::Reply { topic, envelope: &misread }
            }
            (Self::IgnoresRepliesAfterTheEnd, Input::Reply { .. })
                if saga.as_ref().is_some_and(Saga::has_ended) =>
            {
                return Ok(Applied::Unchanged);
            }
            (Self::IgnoresDeadlines, Input::Deadline { .. }) => return Ok(Applied::Unchanged),
            _ => input,
        };
        let applied = Real.apply(machine, gates, saga, input, now, &mut Tampered(*self, effects));
        if let (Self::LosesTimers, Some(saga)) = (self, saga) {
            let parked = saga.steps.iter_mut().filter(|step| step.is_parked());
            parked.for_each(|step| step.phase = crate::progress::Phase::InDoubt);
        }
        applied
    }
}

fn order(subject: impl Subject, limit: u64) -> Result<Report, Unsafe> {
    check_subject(&Definition::from_toml("order.toml", ORDER).unwrap(), subject, limit)
}

#[track_caller]
fn assert_found(fault: Seeded, problem: &str, in_story: &str) {
    let found = order(fault, WORK_LIMIT).unwrap_err();
    assert!(found.problem.contains(problem), "{found}");
    assert!(found.story.iter().any(|line| line.contains(in_story)), "{found}");
    assert!(found.remedy.contains("a fault in sagastream"), "{found}");
}

#[test]
fn a_wrapper_that_changes_nothing_passes() {
    assert!(order(Seeded::Sends(|_| true), WORK_LIMIT).unwrap().is_exhaustive());
}

#[test]
fn a_refusal_taken_for_a_success_is_found() {
    let fault = Seeded::Misreads("PaymentFailed", "PaymentCaptured");
    assert_found(fault, "completed with the effect of step `charge` missing", "PaymentFailed arrives");
}

#[test]
fn a_call_under_way_taken_for_a_refusal_is_found() {
    let fault = Seeded::Misreads("StillWorking", "PaymentFailed");
    assert_found(fault, "compensated with the effect of step `charge` standing", "calls an outside system");
}

#[test]
fn a_slow_undo_taken_for_a_finished_one_is_found() {
    let fault = Seeded::Misreads("StillWorking", "StockReleased");
    assert_found(fault, "compensated with the effect of step `reserve` standing", "StillWorking arrives");
}

#[test]
fn an_undo_sent_under_another_key_is_found() {
    let fault = Seeded::Sends(|command| {
        if command.intent == Some(Intent::Undo) {
            command.idempotency_key = Some("another".into());
        }
        true
    });
    assert_found(fault, "step `reserve` applied twice, under two keys", "sends ReleaseStock");
}

#[test]
fn a_late_success_that_is_ignored_is_found() {
    assert_found(Seeded::IgnoresRepliesAfterTheEnd, "late success of step `reserve`", "too late");
}

#[test]
fn an_outcome_that_is_lost_or_repeated_is_found() {
    assert_found(Seeded::Sends(|message| message.intent.is_some()), "without publishing", "The saga starts");
    assert_found(Seeded::RepeatsEvents, "a second outcome", "The saga starts");
}

#[test]
fn each_way_of_being_stuck_unseen_is_found() {
    assert_found(Seeded::IgnoresDeadlines, "times out forever", "hears nothing in time");
    assert_found(Seeded::RaisesNoAlert, "parked, with no alert", "Expired arrives");
    assert_found(Seeded::LosesTimers, "with no deadline", "Expired arrives");
}

#[test]
fn a_search_that_runs_out_of_work_says_what_it_covered_and_still_finds_faults() {
    let report = order(Real, 1).unwrap();
    assert!(!report.is_exhaustive());
    for words in ["only PARTLY checked", "at most 1 trouble.", "Not covered: runs with more"] {
        assert!(report.to_string().contains(words), "{report}");
    }
    assert!(order(Seeded::IgnoresRepliesAfterTheEnd, 1).is_err());
}
