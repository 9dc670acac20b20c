//! What happens when a saga is started, once or again.

use super::turn::{Context, Turn};
use crate::history::{Event, History};
use crate::payload::Offered;
use crate::saga::{Direction, Life, Progress};
use crate::{Applied, Effects, Rejection, Saga, Tally};
use sagastream_proto::Envelope;
use smallvec::smallvec;

pub(super) fn apply(
    context: Context<'_, impl Effects>,
    slot: &mut Option<Saga>,
    start: &Envelope<'_>,
) -> Result<Applied, Rejection> {
    let Context { machine, now, .. } = context;
    start.check_ids().map_err(Rejection::InvalidId)?;
    let name = start.saga.as_deref().unwrap_or_default();
    let plan = machine.plans.iter().find(|plan| plan.definition.name == name).ok_or_else(|| {
        let known: Vec<_> = machine.definitions().map(|definition| definition.name()).collect();
        Rejection::UnknownDefinition { known: known.join(", ") }
    })?;
    let offered = Offered::read(start)?;
    let fingerprint = offered.fingerprint(name);
    if let Some(saga) = slot {
        if saga.fingerprint != fingerprint {
            return Err(Rejection::Conflict);
        }
        context.effects.tally(Tally::DuplicateStart);
        return Ok(Applied::Unchanged);
    }
    if let Some(sent_at) =
        start.occurred_at.filter(|&sent_at| now.since(sent_at) >= plan.definition.retention)
    {
        return Err(Rejection::StaleStart(sent_at));
    }
    let saga = slot.insert(Saga {
        version: plan.version,
        fingerprint,
        life: Life::Open,
        direction: Direction::Forward,
        steps: smallvec![Progress::default(); plan.routes.len()],
        history: History::new(now),
        payload: offered.keep(&plan.selections)?,
    });
    context.effects.tally(Tally::Started);
    Turn::take(context, plan, saga, |turn| turn.conclude(Event::Started));
    Ok(Applied::Changed)
}
