//! What the doctor makes of each answer.

use super::Check;
use crate::view::{counted, number, span, task_list};
use sagastream_console::{Definitions, Health, Overview, TaskRow, Tasks};
use sagastream_processor::TaskPhase;
use std::time::{Duration, SystemTime};

/// In records: more than a busy consumer has under way.
const LONG_LAG: u64 = 5_000;
/// Over what the `Date` header's whole seconds and a slow answer can explain.
const LARGE_SKEW: Duration = Duration::from_secs(5);

pub(super) fn readiness(url: &str, app: &str, error: Option<anyhow::Error>) -> Check {
    match error {
        None => Check::ok("instance", format!("{url} runs {app}, and is ready.")),
        Some(error) => Check::failure(
            "instance",
            format!("{url} answers, but is not ready: {error:#}."),
            "Follow its restore with `sagastream tasks`. If that does not move, read its log.",
        ),
    }
}

pub(super) fn tasks(Tasks { tasks, .. }: &Tasks) -> Check {
    let is_idle = |task: &&TaskRow| task.phase != TaskPhase::Running;
    let idle: Vec<_> = tasks.iter().filter(is_idle).map(|task| task.task).collect();
    let lag: u64 = tasks.iter().filter_map(|task| task.lag).map(i64::unsigned_abs).sum();
    let running = format!("All {} run, with a lag of {}.", tasks.len(), number(lag));
    if !idle.is_empty() {
        let obstacle = tasks.iter().find_map(|task| task.obstacle.as_ref());
        let obstacle = obstacle.map(|obstacle| format!(" ({obstacle})")).unwrap_or_default();
        let remedy =
            "`sagastream tasks` shows restores. A dead instance's tasks move once its session has expired.";
        Check::failure("tasks", format!("Not seen running: {}{obstacle}.", task_list(&idle)), remedy)
    } else if lag > LONG_LAG {
        Check::warning(
            "tasks",
            running,
            "If the lag keeps growing, start another instance with the same --app.",
        )
    } else {
        Check::ok("tasks", running)
    }
}

pub(super) fn peers(url: &str, own: &Tasks, others: &[(&str, Option<Tasks>)]) -> Check {
    let views = others.iter().filter_map(|(address, view)| Some((*address, view.as_ref()?)));
    let mut faults = Vec::new();
    for (from, view) in [(url, own)].into_iter().chain(views) {
        let lost = view.instances.iter().filter(|instance| !instance.reachable);
        faults.extend(lost.map(|instance| format!("{from} cannot reach {}.", instance.address)));
    }
    let (count, unasked) = (own.instances.len(), others.iter().filter(|(_, view)| view.is_none()).count());
    if !faults.is_empty() {
        let remedy = "If that instance runs, give it an --advertise URL that the others can reach.";
        Check::failure("peers", faults.join(" "), remedy)
    } else if count <= 1 {
        Check::ok("peers", "There is one instance.")
    } else if unasked > 0 {
        Check::ok("peers", format!("It reaches all {count} instances; {unasked} cannot be asked from here."))
    } else {
        Check::ok("peers", format!("The {count} instances reach each other."))
    }
}

pub(super) fn participant(Health { participant, consumers, lag, note, .. }: &Health) -> Check {
    const NAME: &str = "participant";
    match (consumers, lag) {
        (Some(0), _) => {
            Check::failure(NAME, note, format!("Start {participant}. Sagas go on once it answers."))
        }
        (None, _) => {
            Check::warning(NAME, note, format!("Check that a consumer group reads {participant}.commands."))
        }
        (_, Some(lag)) if *lag > LONG_LAG => {
            Check::warning(NAME, note, format!("Find what slows {participant}, or run more of it."))
        }
        _ => Check::ok(NAME, note),
    }
}

pub(super) fn sagas(overview: &Overview) -> Check {
    let needy = overview.groups.iter().filter(|group| group.label.needs_person);
    match needy.map(|group| group.count).sum() {
        0 if overview.coverage.partial => Check::warning(
            "sagas",
            "None that could be counted needs a person, but the count is partial.",
            "Run this again once every task runs.",
        ),
        0 => Check::ok("sagas", "None needs a person."),
        count => Check::failure(
            "sagas",
            format!("Parked, or otherwise in need of a person: {}.", counted(count, "saga")),
            "`sagastream status` groups them by cause. Mend that, then use `sagastream retry`.",
        ),
    }
}

pub(super) fn dead_letters(open: Option<u64>) -> Check {
    const NAME: &str = "dead letters";
    match open {
        None => Check::warning(NAME, "They are not read yet.", "If that lasts, read the instance's log."),
        Some(0) => Check::ok(NAME, "None is open."),
        Some(count) => Check::failure(
            NAME,
            format!("Still open: {}.", counted(count, "dead letter")),
            "See why with `sagastream dead-letters list`, then replay or discard each.",
        ),
    }
}

pub(super) fn versions(Definitions { definitions, .. }: &Definitions) -> Check {
    let old = definitions.iter().filter(|row| !row.current && row.open > 0);
    let old: Vec<_> =
        old.map(|row| format!("{} on {} {}", counted(row.open, "saga"), row.saga, row.version)).collect();
    if old.is_empty() {
        return Check::ok("versions", "No open saga is on an old one.");
    }
    let remedy = "They finish as they began, so participants must keep taking that version's commands.";
    Check::warning("versions", format!("Still open on an old one: {}.", old.join(", ")), remedy)
}

pub(super) fn clock(theirs: Option<SystemTime>, ours: SystemTime) -> Check {
    let Some(theirs) = theirs else {
        return Check::warning(
            "clock",
            "The answer has no Date header.",
            "Ask the instance without a proxy.",
        );
    };
    let (skew, side) = match theirs.duration_since(ours) {
        Ok(ahead) => (ahead, "ahead of"),
        Err(behind) => (behind.duration(), "behind"),
    };
    if skew < LARGE_SKEW {
        return Check::ok(
            "clock",
            format!("The instance's is within {} of this machine's.", span(LARGE_SKEW)),
        );
    }
    let finding = format!("The instance's is {} {side} this machine's.", span(skew));
    Check::warning("clock", finding, "Keep both in time with NTP: deadlines and ages follow the clock.")
}
