//! The group's generation, which the `rdkafka` crate does not let us read.

#![allow(unsafe_code)]

use crate::log::Generation;
use rdkafka::bindings as sys;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use std::ffi::CStr;

impl Generation {
    /// The consumer's generation, if it is a member. Kafka would accept a non-member's offsets unchecked.
    pub(crate) fn of<C: ConsumerContext>(consumer: &BaseConsumer<C>) -> Option<Self> {
        // SAFETY: the consumer is alive. The call returns a copy that is ours to destroy, and whose member
        // id is a C string that lives until then.
        let this = unsafe {
            let metadata = sys::rd_kafka_consumer_group_metadata(consumer.client().native_ptr());
            if metadata.is_null() {
                return None;
            }
            let member_id = CStr::from_ptr(sys::rd_kafka_consumer_group_metadata_member_id(metadata));
            let this = Self {
                number: sys::rd_kafka_consumer_group_metadata_generation_id(metadata),
                member_id: member_id.to_string_lossy().into_owned(),
            };
            sys::rd_kafka_consumer_group_metadata_destroy(metadata);
            this
        };
        (this.number >= 0 && !this.member_id.is_empty()).then_some(this)
    }
}
