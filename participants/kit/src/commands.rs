//! Answering commands: the protocol table, carried out for a batch in one transaction.

use crate::calls::{Call, Calls};
use crate::inbox::Recipient;
use crate::outside::Errand;
use crate::retry::isolate;
use crate::round::Round;
use crate::rows::{self, StepRow};
use crate::step::{Handler, LocalStep, Route, route_of};
use crate::{Database, Message, Metrics, Result, purge, sweep};
use sagastream_proto::protocol::{Action, Answer, State, decide, expired, settle};
use sagastream_proto::{Intent, Timestamp};
use sagastream_transport::{Attempt, DeadLetter};
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

pub(crate) struct Commands {
    pub(crate) database: Database,
    pub(crate) metrics: Metrics,
    pub(crate) horizon: Duration,
    pub(crate) replies_topic: String,
    pub(crate) routes: Vec<Route>,
    pub(crate) calls: Arc<Calls>,
}

/// Commands share a transaction only if they share this: their route and their intent. Two handlers
/// in one transaction would each lock in order, but not together.
type Group = (usize, Intent);

impl Recipient for Commands {
    async fn may_skip_the_past(&self) -> Result<bool> {
        Ok(false)
    }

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
            for (errand, command) in calls.concat() {
                self.calls.start(Call { command: command.clone(), errand, swept: false }).await;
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
        let intent = command.envelope.intent.ok_or("a command needs an `intent`")?;
        if intent == Intent::Settle && command.envelope.applied.is_none() {
            return Err("a `settle` needs `applied`".into());
        }
        Ok((route, intent))
    }

    /// Commits effects, rows and replies. Returns the calls that are left to make.
    async fn answer<'a>(
        &self,
        route: &Route,
        intent: Intent,
        commands: &[&'a Message],
    ) -> Result<Vec<(Errand, &'a Message)>> {
        let mut round = Round::new(self.database.begin().await?, route.types, &self.replies_topic);
        let found = rows::lock(&mut round.tx, commands).await?;
        let rowless = commands.iter().zip(&found).filter(|(_, row)| row.is_none());
        let oldest = rowless.filter_map(|(command, _)| command.envelope.first_sent_at).min();
        let forgotten_before = purge::forgotten_before(&mut round.tx, self.horizon, oldest).await?;
        let mut work = Vec::new();
        for (&command, row) in commands.iter().zip(found) {
            let errand = follow_table(&mut round, command, intent, row, forgotten_before)?;
            work.extend(errand.map(|errand| (errand, command)));
        }
        match &route.handler {
            Handler::Local(step) => run_handlers(&mut round, &**step, std::mem::take(&mut work)).await?,
            Handler::Outside(step) => {
                for &(errand, command) in &work {
                    step.check(command)?;
                    match errand {
                        Errand::Apply => round.insert(command, StepRow::new(command, State::Calling)),
                        Errand::Reverse => round.update(command, StepRow::new(command, State::Reversing)),
                        _ => sweep::resume(&mut round.tx, command),
                    }
                }
            }
        }
        round.commit(&self.metrics).await?;
        Ok(work)
    }
}

/// Answers a command that needs no handler. For any other, says what its handler must do.
fn follow_table<'a>(
    round: &mut Round<'a, '_>,
    command: &'a Message,
    intent: Intent,
    row: Option<StepRow>,
    forgotten_before: Timestamp,
) -> Result<Option<Errand>> {
    let row_sent_at = row.as_ref().map(|row| row.first_sent_at);
    let postponed = row.as_ref().is_some_and(|row| row.postponed);
    let stale = command.envelope.first_sent_at.is_some_and(|sent_at| match row_sent_at {
        None => sent_at < forgotten_before,
        Some(_) => expired(row_sent_at, sent_at, Timestamp::now()),
    });
    match decide(row.as_ref().map(|row| row.state), intent) {
        Action::Settle => {
            let own = row.filter(|_| !stale);
            let applied = command.envelope.applied == Some(true);
            let before = own.as_ref().map(|row| row.state);
            let (state, answer) = settle(before, applied);
            let row = own.map_or_else(|| StepRow::new(command, state), |row| row.with_state(state));
            round.reply(command, answer, Some(&row))?;
            match row_sent_at {
                _ if before == Some(state) => {}
                Some(_) => rows::overwrite(&mut round.tx, command, &row),
                None => round.insert(command, row),
            }
        }
        _ if stale => round.reply(command, Answer::Expired, None)?,
        Action::Block(answer) => {
            round.insert(command, StepRow::new(command, State::Blocked));
            round.reply(command, answer, None)?;
        }
        Action::Say(answer) => {
            if answer == Answer::StillWorking {
                sweep::resume(&mut round.tx, command);
            }
            round.reply(command, answer, row.as_ref())?;
        }
        Action::LookUp | Action::Void if postponed => round.reply(command, Answer::StillWorking, None)?,
        // The sweep makes the call when the wait is over.
        Action::Reverse if postponed => round.update(command, StepRow::new(command, State::Reversing)),
        Action::Apply => return Ok(Some(Errand::Apply)),
        Action::Reverse => return Ok(Some(Errand::Reverse)),
        Action::LookUp => return Ok(Some(Errand::LookUp)),
        Action::Void => return Ok(Some(Errand::Void)),
    }
    Ok(None)
}

async fn run_handlers<'a>(
    round: &mut Round<'a, '_>,
    step: &dyn LocalStep,
    work: Vec<(Errand, &'a Message)>,
) -> Result<()> {
    let (mut apply, mut reverse) = (Vec::new(), Vec::new());
    for (errand, command) in work {
        match errand {
            Errand::Apply => apply.push(command),
            Errand::Reverse => reverse.push(command),
            // The row is from a time when the step called an outside system. Only a person can settle it.
            _ => round.reply(command, Answer::StillWorking, None)?,
        }
    }
    if !apply.is_empty() {
        for (&command, outcome) in apply.iter().zip(step.apply(&mut round.tx, &apply).await?) {
            let (row, answer) = StepRow::after(command, outcome);
            round.reply(command, answer, Some(&row))?;
            round.insert(command, row);
        }
    }
    if !reverse.is_empty() {
        step.undo(&mut round.tx, &reverse).await?;
        for command in reverse {
            round.reply(command, Answer::Undone, None)?;
            round.update(command, StepRow::new(command, State::Undone));
        }
    }
    Ok(())
}
