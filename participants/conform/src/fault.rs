//! What a participant can get wrong, and what to do about it.

use crate::command::{Age, Command, Delivery};
use crate::row;
use sagastream_proto::protocol::{Answer, State};
use sagastream_proto::{Encoding, Intent};
use std::time::Duration;

#[derive(Clone, Debug)]
pub(crate) struct Fault {
    pub(crate) problem: String,
    pub(crate) fix: String,
}

/// Where a case stood when it sent a command.
#[derive(Clone, Copy)]
pub(crate) struct Occasion {
    pub(crate) command: Command,
    pub(crate) row: Option<State>,
    /// The command that made the row so, or else the one before this.
    pub(crate) cause: Option<Command>,
}

fn fault(problem: impl Into<String>, fix: impl Into<String>) -> Fault {
    Fault { problem: problem.into(), fix: fix.into() }
}

const DEDUPLICATE: &str = "Deduplicate: keep a row for each `app` and `idempotencyKey`, written in the effect's \
    transaction, and answer a repeat from it without running the handler.";
const LOCK: &str = "Deduplicate under a lock: two instances must not both act on one row. Lock the row or its \
    key, and give it a unique constraint on `app` and `idempotencyKey`.";

impl Fault {
    pub(crate) fn wrong_type(occasion: Occasion, due: Answer, due_type: &str, came: &str) -> Self {
        let problem = format!("`{}` was answered {came:?}, and {due_type:?} is due", occasion.command);
        fault(problem, fix_for_type(occasion, due, due_type))
    }

    pub(crate) fn other_payload(command: Command, first: &str, now: &str) -> Self {
        let fix = if command.delivery == Delivery::AtOnce { LOCK } else { DEDUPLICATE };
        fault(
            format!("the success had the payload {first}, and then {now}"),
            format!("{fix} Store the success's payload in the row."),
        )
    }

    pub(crate) fn read_aborted() -> Self {
        fault(
            "a command was handled although its transaction was aborted",
            "Set isolation.level=read_committed on the consumer.",
        )
    }

    pub(crate) fn wrong_field(field: &str, due: &str, came: Option<&str>) -> Self {
        let came = came.map_or("missing".into(), |came| format!("{came:?}"));
        fault(
            format!("the answer's `{field}` is {came}, and {due:?} is due"),
            format!("Copy `{field}` from the command."),
        )
    }

    pub(crate) fn wrong_cause(came: Option<&str>) -> Self {
        let problem = match came {
            Some(id) => {
                format!("the answer's `causationId` is {id:?}, which is not the awaited command's id")
            }
            None => "the answer has no `causationId`".into(),
        };
        fault(
            problem,
            "Set `causationId` to the `messageId` of the command that you answer now, also in a repeat.",
        )
    }

    pub(crate) fn wrong_encoding(due: Encoding) -> Self {
        fault(
            format!("the answer is not in the command's encoding, {due:?}"),
            "Answer protobuf with protobuf and the header `content-type: application/x-protobuf`, and JSON with JSON.",
        )
    }

    pub(crate) fn unreadable(error: &str) -> Self {
        fault(
            format!("the answer cannot be read: {error:?}"),
            "Send an envelope with `messageId`, `type`, `sagaId`, `causationId` and `app`.",
        )
    }

    pub(crate) fn dead_letter(command: Command, error: &str) -> Self {
        fault(
            format!("`{command}` became a dead letter: {error:?}"),
            "Check the payload and results that you gave. If they are right, the participant must handle this command.",
        )
    }

    pub(crate) fn silence(command: Command, patience: Duration) -> Self {
        fault(
            format!("`{command}` had no answer in {} s", patience.as_secs()),
            "Answer every command, including each repeat, on the participant's replies topic. Its log may say why \
             it did not. If it is only slow, raise --timeout.",
        )
    }

    pub(crate) fn always_working(command: Command, patience: Duration) -> Self {
        fault(
            format!("`{command}` was answered only StillWorking for {} s", patience.as_secs()),
            "See whether the system that the step calls is up, and whether the call's outcome is recorded. If it \
             is only slow, raise --timeout.",
        )
    }
}

fn fix_for_type(Occasion { command, row, cause }: Occasion, due: Answer, due_type: &str) -> String {
    let delivery = cause.map(|cause| cause.delivery);
    match (row, command.intent, cause) {
        (None, ..) if due == Answer::Expired => {
            "With no row and a `firstSentAt` over 30 days ago, answer Expired \
            and change nothing: the row may have been purged."
                .into()
        }
        _ if due == Answer::Expired => {
            "When `firstSentAt` is over an hour later than the row's, answer Expired \
            and change nothing: the saga's id was used again."
                .into()
        }
        (_, Intent::Settle, _) => format!(
            "A `settle` runs no handler, and only writes the row. It replaces an earlier saga's row, and leaves \
             an undone row undone. Here, answer {due_type}."
        ),
        _ if command.delivery == Delivery::AtOnce => LOCK.into(),
        _ if delivery == Some(Delivery::Aborted) => Fault::read_aborted().fix,
        _ if matches!(delivery, Some(Delivery::OtherApp | Delivery::OtherKey)) => {
            "Find the row by both `app` and `idempotencyKey`, and by nothing else.".into()
        }
        (None, Intent::Do, Some(cause)) => format!("`{cause}` must change nothing. Write no row for it."),
        (None, Intent::Do, None) if command.age == Age::NearlyPurged => {
            "A step expires only when its `firstSentAt` is over 30 days ago.".into()
        }
        (None, Intent::Do, None) if due == Answer::Refusal => {
            "Check that the business refuses --refused, and that a refusal has the type `do.refusal`.".into()
        }
        (None, Intent::Do, None) => {
            "Check that --payload succeeds in every case: it needs {{number}} or {{text}} \
            for each id that must be new, and enough stock or funds. A success has the type `do.success`."
                .into()
        }
        (Some(State::Blocked), Intent::Do | Intent::Ask, Some(cause)) => {
            format!("`{}` before `do` must leave a blocked row, which refuses the late `do`.", cause.column())
        }
        (Some(State::Undone), Intent::Do | Intent::Ask, Some(cause)) => {
            format!("`{}` must keep the row, as undone, so that a late `do` is refused.", cause.column())
        }
        (Some(State::Applied | State::Refused), Intent::Do, Some(cause)) if cause.intent == Intent::Do => {
            DEDUPLICATE.into()
        }
        _ => format!(
            "The row must be {} here{}, and then `{}` is answered {due_type}. Go by `intent`, not by `type`.",
            row::name(row),
            cause.map(|cause| format!(", after `{cause}`")).unwrap_or_default(),
            command.column()
        ),
    }
}
