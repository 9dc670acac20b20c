//! Where a record goes if its task cannot apply it: to the task that can, or to the dead letters.

use super::Task;
use crate::Machine;
use crate::changelog::Position;
use crate::inbox::Record;
use crate::outputs::{Address, Outputs};
use sagastream_proto::Timestamp;
use sagastream_transport::{Attempt, DeadLetter, MAX_RECORD_BYTES, Origin};

impl<M: Machine> Task<M> {
    fn origin_of(&self, record: &Record<'_>) -> Origin {
        let Position { topic, partition, .. } = &self.checkpoint.inputs[record.input];
        let here = || Origin { topic: topic.clone(), partition: *partition, offset: record.offset };
        record.origin.as_deref().cloned().unwrap_or_else(here)
    }

    pub(super) fn forward(
        &self,
        record: &Record<'_>,
        key: &str,
        owner: u32,
        now: Timestamp,
        outputs: &mut Outputs,
    ) {
        if key.len() + record.value.len() > MAX_RECORD_BYTES {
            let error =
                format!("the record has {} bytes; the limit is {MAX_RECORD_BYTES}", record.value.len());
            return self.dead_letter(record, Some(key), error, now, outputs);
        }
        let address = Address {
            partition: Some(owner.cast_signed()),
            encoding: record.encoding,
            trace: record.trace,
            origin: Some(Box::new(self.origin_of(record))),
            written_at: record.written_at,
            is_checkpoint: false,
        };
        outputs.write(&self.program.layout.forwarded, key.as_bytes(), address, |value| {
            value.extend_from_slice(record.value)
        });
        outputs.forwarded += 1;
    }

    pub(super) fn dead_letter(
        &self,
        record: &Record<'_>,
        key: Option<&str>,
        error: String,
        now: Timestamp,
        outputs: &mut Outputs,
    ) {
        let letter = DeadLetter {
            saga_id: key.map(str::to_owned),
            ..DeadLetter::new(
                self.origin_of(record),
                record.encoding,
                record.value,
                vec![Attempt::new(now, error)],
            )
        };
        let key = key.unwrap_or_default().as_bytes();
        outputs.write(&self.program.layout.dead_letters, key, Address::default(), |value| {
            value.extend(letter.encode())
        });
        outputs.dead_letters += 1;
    }
}
