//! What happens when a saga is started, once or again, and what is kept for a start that is yet to come.

use super::turn::{Context, Turn};
use crate::history::{Act, Event};
use crate::payload::Offered;
use crate::progress::Progress;
use crate::saga::Life;
use crate::{Applied, Effects, Rejection, Saga, Tally};
use sagastream_proto::{Envelope, Timestamp};
use smallvec::smallvec;
use std::time::Duration;

pub(super) fn apply(
    context: Context<'_, impl Effects>,
    slot: &mut Option<Saga>,
    start: &Envelope<'_>,
) -> Result<Applied, Rejection> {
    let Context { machine, now, .. } = context;
    start.check_ids().map_err(Rejection::InvalidId)?;
    let name = start.saga.as_deref().unwrap_or_default();
    let plan = machine.current().iter().find(|plan| plan.definition.name == name).ok_or_else(|| {
        let known: Vec<_> = machine.definitions().map(|definition| definition.name()).collect();
        Rejection::UnknownDefinition { known: known.join(", ") }
    });
    // A repeat is no mistake even if its definition has since been withdrawn.
    let read = || Offered::read(start).map(|offered| (offered.fingerprint(name), offered));
    if let Some(saga) = slot.as_ref().filter(|saga| saga.has_started()) {
        if saga.fingerprint != read()?.0 {
            return Err(Rejection::Conflict);
        }
        context.effects.tally(Tally::DuplicateStart);
        return Ok(Applied::Unchanged);
    }
    let (plan, (fingerprint, offered)) = (plan?, read()?);
    if let Some(sent_at) = older_than(start, plan.definition.retention, now) {
        return Err(Rejection::StaleStart(sent_at));
    }
    let payload = offered.keep(&plan.selections)?;

    let saga = slot.get_or_insert_with(|| Saga::new(plan.version, Life::Open, now));
    (saga.version, saga.life) = (plan.version, Life::Open);
    (saga.fingerprint, saga.payload) = (fingerprint, payload);
    saga.steps = smallvec![Progress::default(); plan.all_steps().len()];
    context.effects.tally(Tally::Started);
    Turn::take(context, plan, saga, |turn| {
        turn.acts
            .extend(plan.all_steps().filter(|&step| plan.skips(step, &turn.saga.payload)).map(Act::Skipped));
        turn.conclude(Event::Started);
    });
    Ok(Applied::Changed)
}

/// Where a request that has overtaken its start is kept, for as long as that start would be taken.
pub(super) fn await_start<'s, E>(
    context: &Context<'_, E>,
    slot: &'s mut Option<Saga>,
    request: &Envelope<'_>,
) -> Result<&'s mut Saga, Rejection> {
    request.check_ids().map_err(Rejection::InvalidId)?;
    let plans = context.machine.current().iter();
    let plan = plans.max_by_key(|plan| plan.definition.retention).expect("a machine has a definition");
    if older_than(request, plan.definition.retention, context.now).is_some() {
        return Err(Rejection::UnknownSaga);
    }
    let life = Life::Unstarted { expires_at: context.now + plan.definition.retention };
    Ok(slot.get_or_insert_with(|| Saga::new(plan.version, life, context.now)))
}

fn older_than(request: &Envelope<'_>, age: Duration, now: Timestamp) -> Option<Timestamp> {
    request.occurred_at.filter(|&sent_at| now.since(sent_at) >= age)
}
