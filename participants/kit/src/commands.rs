//! Answering commands: the protocol table, carried out for a batch in one transaction.

use crate::calls::Calls;
use crate::inbox::Recipient;
use crate::protocol::{Action, Answer, State, decide, expired};
use crate::retry::isolate;
use crate::rows::{self, StepRow};
use crate::step::{Handler, Route, route_of};
use crate::{Database, Error, Message, Result, Transaction};
use sagastream_proto::{Intent, Timestamp};
use sagastream_transport::{Attempt, DeadLetter};
use std::collections::HashSet;
use std::sync::Arc;

pub(crate) struct Commands {
    pub(crate) database: Database,
    pub(crate) replies_topic: String,
    pub(crate) routes: Vec<Route>,
    pub(crate) calls: Arc<Calls>,
}

/// Commands share a transaction only if they share this: their route and their intent. Two handlers
/// in one transaction would each lock in order, but not together.
type Group = (usize, Intent);

impl Recipient for Commands {
    async fn receive(&self, messages: Vec<Message>) -> Vec<DeadLetter> {
        let (mut waiting, mut letters) = (Vec::with_capacity(messages.len()), Vec::new());
        for command in &messages {
            match self.group_of(command) {
                Ok(group) => waiting.push((group, command)),
                Err(why) => letters.push(command.dead_letter(vec![Attempt::new(Timestamp::now(), why)])),
            }
        }
        while let Some(&(group @ (route, intent), _)) = waiting.first() {
            let route = &self.routes[route];
            let round = take_round(&mut waiting, group, route.max_batch);
            let (calls, failed) = isolate(&round, |batch| self.answer(route, intent, batch)).await;
            letters.extend(failed.into_iter().map(|(command, attempts)| command.dead_letter(attempts)));
            for command in calls.concat() {
                self.calls.start(command.clone()).await;
            }
        }
        letters
    }
}

/// Takes the commands of `group` that have no earlier command of their saga, or for their row, waiting.
fn take_round<'a>(waiting: &mut Vec<(Group, &'a Message)>, group: Group, limit: usize) -> Vec<&'a Message> {
    let (mut sagas, mut rows) = (HashSet::new(), HashSet::new());
    let next = waiting.extract_if(.., |(its_group, command)| {
        let first = sagas.insert(command.saga_id()) & rows.insert(command.row_id());
        first && *its_group == group
    });
    next.take(limit).map(|(_, command)| command).collect()
}

impl Commands {
    fn group_of(&self, command: &Message) -> std::result::Result<Group, String> {
        let route = route_of(&self.routes, command)
            .ok_or_else(|| format!("this service has no step that takes {}", command.kind()))?;
        if command.row_id().0.is_empty() {
            return Err("a command needs an `idempotencyKey`".into());
        }
        Ok((route, command.envelope.intent.ok_or("a command needs an `intent`")?))
    }

    /// Commits effects, rows and replies. Returns the commands for which an outside system must be called.
    async fn answer<'a>(
        &self,
        route: &Route,
        intent: Intent,
        commands: &[&'a Message],
    ) -> Result<Vec<&'a Message>> {
        let mut tx = self.database.begin().await?;
        let found = rows::lock(&mut tx, commands).await?;
        let mut round = Round { tx, route, topic: &self.replies_topic, new: Vec::new(), changed: Vec::new() };
        let (mut to_apply, mut to_reverse) = (Vec::new(), Vec::new());
        let now = Timestamp::now();
        for (&command, row) in commands.iter().zip(found) {
            let row_sent_at = row.as_ref().map(|row| row.first_sent_at);
            let action = match command.envelope.first_sent_at {
                Some(sent_at) if expired(row_sent_at, sent_at, now) => Action::Say(Answer::Expired),
                _ => decide(row.as_ref().map(|row| row.state), intent),
            };
            match action {
                Action::Apply => to_apply.push(command),
                Action::Reverse => to_reverse.push(command),
                Action::Block(answer) => {
                    round.new.push((command, StepRow::new(command, State::Blocked)));
                    round.reply(command, answer, None)?;
                }
                Action::Say(answer) => {
                    if answer == Answer::StillWorking {
                        rows::resume_call(&mut round.tx, command);
                    }
                    round.reply(command, answer, row.as_ref())?;
                }
                Action::Unsupported => {
                    return Err(Error::unreadable(format!(
                        "the intent `{}` is not supported",
                        intent.name()
                    )));
                }
            }
        }
        let calls = round.run_handlers(to_apply, to_reverse).await?;
        let Round { mut tx, new, changed, .. } = round;
        rows::insert(&mut tx, new);
        rows::update(&mut tx, changed);
        tx.commit().await?;
        Ok(calls)
    }
}

/// One transaction, and the rows that it is to write.
struct Round<'r, 'a> {
    tx: Transaction,
    route: &'r Route,
    topic: &'r str,
    new: Vec<(&'a Message, StepRow)>,
    changed: Vec<(&'a Message, StepRow)>,
}

impl<'a> Round<'_, 'a> {
    fn reply(&mut self, command: &Message, answer: Answer, row: Option<&StepRow>) -> Result<()> {
        self.tx.publish(self.topic.to_owned(), rows::reply(&self.route.types, command, answer, row))
    }

    /// Returns the commands that are left to outside calls.
    async fn run_handlers(
        &mut self,
        apply: Vec<&'a Message>,
        reverse: Vec<&'a Message>,
    ) -> Result<Vec<&'a Message>> {
        let as_row = |state| move |&command| (command, StepRow::new(command, state));
        match &self.route.handler {
            Handler::Outside(step) => {
                self.new.extend(apply.iter().map(as_row(State::Calling)));
                self.changed.extend(reverse.iter().map(as_row(State::Reversing)));
                apply
                    .into_iter()
                    .chain(reverse)
                    .map(|command| step.check(command).map(|()| command))
                    .collect()
            }
            Handler::Local(step) => {
                if !apply.is_empty() {
                    let outcomes = step.apply(&mut self.tx, &apply).await?;
                    if outcomes.len() != apply.len() {
                        return Err(Error::failed("`apply` must return one outcome for each command"));
                    }
                    for (command, outcome) in apply.into_iter().zip(outcomes) {
                        let (row, answer) = StepRow::after(command, outcome);
                        self.reply(command, answer, Some(&row))?;
                        self.new.push((command, row));
                    }
                }
                if !reverse.is_empty() {
                    step.undo(&mut self.tx, &reverse).await?;
                    self.changed.extend(reverse.iter().map(as_row(State::Undone)));
                    reverse.iter().try_for_each(|command| self.reply(command, Answer::Undone, None))?;
                }
                Ok(Vec::new())
            }
        }
    }
}
