//! What led to what in a saga's history, and when each wait began. None of it is stored: it is read off the
//! entries.

use super::{Narrator, Sent};
use crate::definition::Answer;
use crate::history::{Act, Entry, Event, Expected};
use crate::message_id::{CommandId, MessageIds};
use crate::progress::{Errand, Wait};
use sagastream_proto::{Intent, Timestamp, kinds};

impl Narrator<'_> {
    /// The number of the latest entry before `index` that did what this one answers, or timed out on.
    pub(super) fn cause_of(self, index: usize) -> Option<u32> {
        let entries = &self.saga.history.entries;
        let led_here = |act: &Act| match (&entries[index].event, *act) {
            (
                &(Event::Answered { step, answer } | Event::Ignored { step, answer, .. }),
                Act::Sent(to, intent),
            ) => step == to && can_answer(answer, intent),
            (&Event::Refused { step, .. }, Act::Sent(to, _))
            | (&(Event::Admitted { step } | Event::QueuedLong { step }), Act::Queued(to))
            | (&(Event::Received { step, .. } | Event::Unused { step, .. }), Act::Listened(to)) => step == to,
            (&(Event::TimedOut { step, what } | Event::Renewed { step, what }), act) => match what {
                Expected::Reply(intent) => act == Act::Sent(step, intent),
                Expected::Event => act == Act::Listened(step),
            },
            _ => false,
        };
        entries[..index]
            .iter()
            .rposition(|entry| entry.acts.iter().any(led_here))
            .map(|cause| cause as u32 + 1)
    }

    /// The messages that the entry at `index` sent. An id counts its forerunners, so it is left out where the
    /// history has lost one of those.
    pub(super) fn sent_by(self, index: usize, ids: MessageIds) -> Vec<Sent> {
        let entries = &self.saga.history.entries;
        let acts = || entries.iter().flat_map(|entry| &entry.acts);
        let before: usize = entries[..index].iter().map(|entry| entry.acts.len()).sum();
        let sent = entries[index].acts.iter().zip(before + 1..).filter_map(|(&act, up_to)| {
            let number = |total: u16, is_alike: &dyn Fn(&&Act) -> bool| {
                let is_whole = acts().filter(is_alike).count() == usize::from(total);
                is_whole.then(|| acts().take(up_to).filter(is_alike).count() as u16)
            };
            let (kind, id) = match act {
                Act::Sent(step, intent) => {
                    let total = self.saga.step(step).commands_sent;
                    let attempt = number(total, &|other| matches!(other, Act::Sent(to, _) if *to == step));
                    (
                        self.command(step, intent),
                        attempt.map(|attempt| ids.command(CommandId { step, intent, attempt })),
                    )
                }
                Act::Published => (&*self.saga.ending(self.definition).event, Some(ids.event(0))),
                Act::RefusedCancel => {
                    let number = number(self.saga.cancels_refused, &|other| **other == act);
                    (kinds::CANCEL_REFUSED, number.map(|number| ids.event(number)))
                }
                _ => return None,
            };
            Some(Sent { kind: kind.into(), message_id: id.map(|id| id.as_str().into()) })
        });
        sent.collect()
    }

    /// An `ask` goes on with the wait of its `do`.
    pub(super) fn awaited_since(self, step: u8, wait: Wait) -> Timestamp {
        let first_sent_at = self.saga.step(step).key.first_sent_at;
        let since = match wait.errand {
            Errand::Do | Errand::Ask => None,
            errand => {
                let commands = self.entries_with(move |act| matches!(act, Act::Sent(to, _) if to == step));
                let own =
                    commands.rev().take_while(|entry| entry.acts.contains(&Act::Sent(step, errand.intent())));
                own.last().map(|entry| self.saga.history.time_of(entry))
            }
        };
        since.or(first_sent_at).unwrap_or(self.saga.started_at())
    }

    pub(super) fn listening_since(self, step: u8) -> Timestamp {
        self.last_time(Act::Listened(step)).unwrap_or(self.saga.started_at())
    }

    pub(super) fn ended_at(self) -> Option<Timestamp> {
        self.last_time(Act::Published)
    }

    fn last_time(self, wanted: Act) -> Option<Timestamp> {
        self.entries_with(move |act| act == wanted).next_back().map(|entry| self.saga.history.time_of(entry))
    }
}

impl<'a> Narrator<'a> {
    fn entries_with(self, is_wanted: impl Fn(Act) -> bool) -> impl DoubleEndedIterator<Item = &'a Entry> {
        self.saga.history.entries.iter().filter(move |entry| entry.acts.iter().copied().any(&is_wanted))
    }
}

fn can_answer(answer: Answer, intent: Intent) -> bool {
    match answer {
        Answer::Success | Answer::Refusal => intent != Intent::Undo,
        Answer::Undone | Answer::Blocked => !matches!(intent, Intent::Do | Intent::Ask),
        Answer::NotFound => intent == Intent::Ask,
        Answer::StillWorking | Answer::Expired => true,
    }
}
