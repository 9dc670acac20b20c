//! The bound on the commands that await each participant, and the queue behind it.

use sagastream_proto::Timestamp;

#[derive(Clone, Debug, Default)]
pub struct Gates {}

impl Gates {
    pub fn next_admitted(&mut self, _now: Timestamp) -> Option<Box<str>> {
        None
    }

    pub fn has_admissions(&self, _now: Timestamp) -> bool {
        false
    }
}
