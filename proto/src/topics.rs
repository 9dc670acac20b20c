//! The names of topics.

/// Where applications start sagas.
pub fn requests(app: &str) -> String {
    format!("{app}.requests")
}

/// Where the processor sends a participant's commands.
pub fn commands(participant: &str) -> String {
    format!("{participant}.commands")
}

/// Where a participant answers.
pub fn replies(participant: &str) -> String {
    format!("{participant}.replies")
}

/// Where an application's processor, or a participant, puts what it cannot handle.
pub fn dead_letters(owner: &str) -> String {
    format!("{owner}.dlt")
}

/// The compacted topic that holds an application's sagas.
pub fn changelog(app: &str) -> String {
    format!("{app}.changelog")
}

/// Where the processor passes a record that came on the wrong partition to the task that owns its saga.
pub fn forwarded(app: &str) -> String {
    format!("{app}.forwarded")
}
