//! The names of topics.

/// Where applications start and cancel sagas, and send them events.
pub fn requests(app: &str) -> String {
    format!("{app}.requests")
}

/// Where operators retry, resolve and abandon sagas. It is apart from the requests, so that it can have
/// its own access rules.
pub fn operations(app: &str) -> String {
    format!("{app}.operations")
}

/// The compacted topic that holds every version of an application's definitions.
pub fn definitions(app: &str) -> String {
    format!("{app}.definitions")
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

/// Where the processor writes that a saga needs a person.
pub fn alerts(app: &str) -> String {
    format!("{app}.alerts")
}

/// The compacted topic that says which dead letters have been replayed or discarded, and which alerts sent.
pub fn handled(app: &str) -> String {
    format!("{app}.handled")
}
