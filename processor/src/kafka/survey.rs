//! What must be learnt from Kafka before tasks are restored, in the order in which it is safe to ask.

use super::Bound;
use crate::board::Ticket;
use crate::changelog::Extent;
use crate::instance::Instance;
use crate::program::Program;
use crate::{Error, Machine};
use std::sync::Arc;

pub(super) struct Survey {
    /// The changelog's high watermark, past which no former owner can commit.
    pub changelog_end: i64,
    pub inputs: Vec<Extent>,
}

/// A survey for each task, and a program that knows every state in their changelogs.
pub(super) fn survey<M: Machine>(
    instance: &Instance<M>,
    tickets: &[Ticket],
) -> Result<(Arc<Program<M>>, Vec<Survey>), Error> {
    let Instance { layout, bounds, .. } = instance;
    let partitions = || tickets.iter().map(|ticket| ticket.task.cast_signed());
    // A former owner's transaction can still commit, if its offsets were accepted before the rebalance. But
    // it sent those only after its records were written, so these ends cover them, and a replay waits for it.
    let changelog_ends =
        bounds.of(partitions().map(|partition| (layout.changelog.as_str(), partition)), Bound::End)?;

    // An instance stores its definitions before it joins the group, so the former owner's are there.
    let program = current_program(instance)?;
    let inputs = || tickets.iter().flat_map(|ticket| program.inputs_of(ticket.task));
    let mut held = bounds.of(inputs(), Bound::Beginning)?.into_iter().zip(bounds.of(inputs(), Bound::End)?);
    let surveys = tickets.iter().zip(changelog_ends).map(|(ticket, changelog_end)| {
        let extent = |((topic, partition), (start, end)): ((&str, _), _)| Extent {
            topic: topic.to_owned(),
            partition,
            held: start..end,
        };
        Survey {
            changelog_end,
            inputs: program.inputs_of(ticket.task).zip(held.by_ref()).map(extent).collect(),
        }
    });
    let surveys = surveys.collect();
    Ok((program, surveys))
}

/// The instance's program, loaded anew if another instance has stored a definition since. If it then
/// has more to read, every task starts again.
pub(super) fn current_program<M: Machine>(instance: &Instance<M>) -> Result<Arc<Program<M>>, Error> {
    let Instance { layout, bounds, .. } = instance;
    let known = Arc::clone(&instance.program.lock());
    if bounds.of([(layout.definitions.as_str(), 0)].into_iter(), Bound::End)? == [known.definitions_end] {
        return Ok(known);
    }
    let program = Arc::new(Program::load(&instance.kafka, layout.clone(), &instance.machine)?);
    *instance.program.lock() = Arc::clone(&program);
    if !program.reads_the_same_as(&known) {
        instance.board.close_all();
    }
    Ok(program)
}
