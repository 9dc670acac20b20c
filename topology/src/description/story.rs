//! A saga's history, in sentences.

use super::{HistoryEntry, Narrator};
use crate::definition::Answer;
use crate::history::{Act, Entry, Event, Expected, Misfit, Note, Operation};
use crate::message_id::MessageIds;
use crate::progress::Incident;
use crate::saga::Position;
use sagastream_proto::{Intent, kinds};

impl<'a> Narrator<'a> {
    pub(super) fn state(self, position: Position) -> Option<&'a str> {
        self.saga.named(position)?.state(self.definition)
    }

    pub(super) fn name(self, step: u8) -> &'a str {
        &self.definition.step(step).name
    }

    pub(super) fn participant(self, step: u8) -> &'a str {
        &self.definition.call(step).participant
    }

    pub(super) fn command(self, step: u8, intent: Intent) -> &'a str {
        self.definition.call(step).command(intent).0
    }

    /// A command's type, and its intent where the type doesn't tell it.
    pub(super) fn errand(self, step: u8, intent: Intent) -> String {
        let command = self.command(step, intent);
        if intent != Intent::Do && command == self.command(step, Intent::Do) {
            format!("{command} ({})", intent.name())
        } else {
            command.into()
        }
    }

    pub(super) fn reply(self, step: u8, answer: Answer) -> &'a str {
        self.definition.call(step).reply_type(answer).unwrap_or_default()
    }

    pub(super) fn outside_event(self, step: u8, is_refusal: bool) -> &'a str {
        let wait = self.definition.step(step).wait.as_ref();
        wait.and_then(|wait| if is_refusal { wait.refusal.as_deref() } else { Some(&*wait.event) })
            .unwrap_or_default()
    }

    pub(super) fn history(self, ids: MessageIds) -> Vec<HistoryEntry> {
        let history = &self.saga.history;
        let entries = history.entries.iter().enumerate().map(|(index, entry)| HistoryEntry {
            number: index as u32 + 1,
            at: history.time_of(entry),
            state: self.state(entry.position).unwrap_or_default().into(),
            event: self.sentence(entry),
            caused_by: self.cause_of(index),
            sent: self.sent_by(index, ids),
        });
        entries.collect()
    }

    fn sentence(self, entry: &Entry) -> String {
        let acts = entry.acts.iter().map(|&act| self.act(act));
        [self.event(entry)].into_iter().chain(acts).collect::<Vec<_>>().join("; ")
    }

    fn answered(self, step: u8, answer: Answer) -> String {
        format!("{} answered {}", self.participant(step), self.reply(step, answer))
    }

    fn event(self, entry: &Entry) -> String {
        match entry.event {
            Event::Started => "started".into(),
            Event::Answered { step, answer } => self.answered(step, answer),
            Event::Refused { step, ref reason } if reason.is_empty() => self.answered(step, Answer::Refusal),
            Event::Refused { step, ref reason } => {
                format!("{}: {reason}", self.answered(step, Answer::Refusal))
            }
            Event::Ignored { step, answer, why } => ignored(self.reply(step, answer), why),
            Event::IgnoredStranger => "ignored a reply: its causationId is no command of this saga".into(),
            Event::TimedOut { step, what } => format!("{} timed out", self.expected(step, what)),
            Event::Renewed { step, what } => format!(
                "{} fell due while the processor was away; gave it a fresh deadline",
                self.expected(step, what)
            ),
            Event::Admitted { step } => format!("{} had room", self.participant(step)),
            Event::QueuedLong { step } => self.long_queue(step),
            Event::Cancelled if entry.position == Position::Unstarted => {
                "a cancel came before the start; kept it".into()
            }
            Event::Cancelled => "a cancel came".into(),
            Event::CancelIgnored => {
                "ignored a cancel: a duplicate, or the saga had turned back already".into()
            }
            Event::Received { step, is_refusal } => format!("{} came", self.outside_event(step, is_refusal)),
            Event::Unused { step, is_refusal, why } => ignored(self.outside_event(step, is_refusal), why),
            Event::ReceivedBeforeStart => "an event came before the start; kept it".into(),
            Event::Operated { operation, ref note } => self.operation(operation, note),
        }
    }

    fn expected(self, step: u8, what: Expected) -> String {
        match what {
            Expected::Reply(intent) => self.errand(step, intent),
            Expected::Event => format!("the wait for {}", self.outside_event(step, false)),
        }
    }

    fn operation(self, operation: Operation, Note { author, reason }: &Note) -> String {
        let deed = match operation {
            Operation::Retry { step: None } => "retried the saga".into(),
            Operation::Retry { step: Some(step) } => format!("retried `{}`", self.name(step)),
            Operation::Resolve { step, applied } => {
                format!(
                    "resolved `{}` as {}",
                    self.name(step),
                    if applied { "applied" } else { "not applied" }
                )
            }
            Operation::Abandon => "abandoned the saga".into(),
        };
        format!("{author} {deed} ({reason})")
    }

    fn act(self, act: Act) -> String {
        match act {
            Act::Sent(step, intent) => {
                format!("sent {} to {}", self.errand(step, intent), self.participant(step))
            }
            Act::Published => format!("published {}", self.saga.ending(self.definition).event),
            Act::Queued(step) => {
                format!("queued {} for {}", self.command(step, Intent::Do), self.participant(step))
            }
            Act::Skipped(step) => format!("will skip `{}`, whose input is absent", self.name(step)),
            Act::Listened(step) => format!("waiting for {}", self.outside_event(step, false)),
            Act::Parked => "parked".into(),
            Act::RefusedCancel => format!("published {}", kinds::CANCEL_REFUSED),
            Act::Opened(step, incident) => {
                let what = match incident {
                    Incident::LateSuccess => "succeeded late",
                    Incident::Crossed => "may have succeeded after its undo",
                    Incident::Lost => "was undone out of turn",
                    Incident::LeftStanding => "is left standing",
                };
                format!("opened an incident: `{}` {what}", self.name(step))
            }
            Act::Closed(step) => format!("closed the incident of `{}`", self.name(step)),
        }
    }
}

fn ignored(kind: &str, why: Misfit) -> String {
    let why = match why {
        Misfit::Duplicate => "a duplicate",
        Misfit::NotAwaited => "not awaited",
        Misfit::WrongTopic => "it came on another participant's topic",
        Misfit::WrongCommand => "it is no answer to the command that its causationId names",
        Misfit::Ambiguous => "it has no causationId, and several steps have its type",
        Misfit::EarlierKey => "it answers an earlier try",
    };
    format!("ignored {kind}: {why}")
}
