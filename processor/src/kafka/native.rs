//! The calls into librdkafka that the `rdkafka` crate lacks or makes slow.
//!
//! Its producer waits for delivery reports in steps of 100 ms, or needs a second thread to poll. This
//! one has librdkafka call back on the committing thread, so a commit waits for the brokers alone.

#![allow(unsafe_code)]

use super::transactions::Doubt;
use crate::outputs::Output;
use parking_lot::Mutex;
use rdkafka::bindings as sys;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::{ClientConfig, TopicPartitionList};
use std::borrow::Cow;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::{self, NonNull};
use std::time::Duration;

/// Proof of membership in one generation of the group. Kafka refuses offsets sent with an older one.
pub(crate) struct Generation(NonNull<sys::rd_kafka_consumer_group_metadata_t>);

// SAFETY: the metadata is a copy that belongs to no thread, and nothing changes it.
unsafe impl Send for Generation {}
// SAFETY: as above.
unsafe impl Sync for Generation {}

impl Generation {
    /// The consumer's generation, if it is a member. Kafka would accept a non-member's offsets unchecked.
    pub(super) fn of<C: ConsumerContext>(consumer: &BaseConsumer<C>) -> Option<Self> {
        // SAFETY: the consumer is alive, and the copy that the call returns is ours to destroy.
        let this = Self(NonNull::new(unsafe {
            sys::rd_kafka_consumer_group_metadata(consumer.client().native_ptr())
        })?);
        // SAFETY: the metadata is alive.
        let number = unsafe { sys::rd_kafka_consumer_group_metadata_generation_id(this.0.as_ptr()) };
        (number >= 0 && !this.member_id().is_empty()).then_some(this)
    }

    pub(crate) fn member_id(&self) -> &CStr {
        // SAFETY: the id is never null, and lives as long as the metadata.
        unsafe { CStr::from_ptr(sys::rd_kafka_consumer_group_metadata_member_id(self.0.as_ptr())) }
    }
}

impl Drop for Generation {
    fn drop(&mut self) {
        // SAFETY: we own it, and it is not used again.
        unsafe { sys::rd_kafka_consumer_group_metadata_destroy(self.0.as_ptr()) }
    }
}

/// The partition and offset of each delivered checkpoint.
type Reports = Mutex<Vec<(u32, i64)>>;

/// A transactional producer.
pub(super) struct Producer {
    client: NonNull<sys::rd_kafka_t>,
    topics: Vec<(String, NonNull<sys::rd_kafka_topic_t>)>,
    /// Boxed, because records in flight point to it.
    reports: Box<Reports>,
}

// SAFETY: librdkafka's handles may be used from any thread.
unsafe impl Send for Producer {}

impl Producer {
    pub(super) fn new(config: &ClientConfig) -> Result<Self, Doubt> {
        let config = config.create_native_config().map_err(Doubt::of)?;
        let mut message = [0 as c_char; 512];
        // SAFETY: the callbacks have the signatures asked for. The new client takes over a copy of the
        // configuration, which stays ours to destroy if it fails; it then leaves a C string in `message`.
        unsafe {
            let copy = sys::rd_kafka_conf_dup(config.ptr());
            sys::rd_kafka_conf_set_dr_msg_cb(copy, Some(on_delivery));
            sys::rd_kafka_conf_set_log_cb(copy, Some(on_log));
            let kind = sys::rd_kafka_type_t::RD_KAFKA_PRODUCER;
            match NonNull::new(sys::rd_kafka_new(kind, copy, message.as_mut_ptr(), message.len())) {
                Some(client) => Ok(Self { client, topics: Vec::new(), reports: Box::default() }),
                None => {
                    sys::rd_kafka_conf_destroy(copy);
                    Err(Doubt(CStr::from_ptr(message.as_ptr()).to_string_lossy().into()))
                }
            }
        }
    }

    pub(super) fn init_transactions(&mut self, patience: Duration) -> Result<(), Doubt> {
        // SAFETY: the client is alive, and the error is ours.
        unsafe { check(sys::rd_kafka_init_transactions(self.client.as_ptr(), millis(patience))) }
    }

    /// The client's handle of a topic. Making one starts the look-up of its leaders.
    pub(super) fn topic(&mut self, name: &str) -> Result<NonNull<sys::rd_kafka_topic_t>, Doubt> {
        if let Some(&(_, topic)) = self.topics.iter().find(|(known, _)| known == name) {
            return Ok(topic);
        }
        let c_name = CString::new(name).map_err(Doubt::of)?;
        // SAFETY: the client is alive and copies the name.
        let topic =
            unsafe { sys::rd_kafka_topic_new(self.client.as_ptr(), c_name.as_ptr(), ptr::null_mut()) };
        let topic = NonNull::new(topic).ok_or_else(|| Doubt(format!("{name:?} cannot be a topic")))?;
        self.topics.push((name.to_owned(), topic));
        Ok(topic)
    }

    /// Whether the client has reported an error, such as a lost connection, since its last transaction.
    pub(super) fn has_had_trouble(&mut self) -> bool {
        // SAFETY: the client is alive. With no record in flight, only errors can be waiting to be served.
        unsafe { sys::rd_kafka_poll(self.client.as_ptr(), 0) > 0 }
    }

    pub(super) fn begin(&mut self) -> Result<(), Doubt> {
        // SAFETY: the client is alive, and the error is ours.
        unsafe { check(sys::rd_kafka_begin_transaction(self.client.as_ptr())) }
    }

    /// Queues a record. For a checkpoint, [`Producer::commit`] says where it landed.
    pub(super) fn produce(
        &mut self,
        record: &Output<'_>,
        headers: &[(&str, Cow<'_, str>)],
    ) -> Result<(), Doubt> {
        use sys::rd_kafka_vtype_t::*;
        use sys::{
            rd_kafka_vu_s as Field, rd_kafka_vu_s__bindgen_ty_1 as Value,
            rd_kafka_vu_s__bindgen_ty_1__bindgen_ty_1 as Bytes,
        };

        let &Output { topic, key, value, address } = record;
        let topic = self.topic(topic)?;
        let bytes = |slice: Option<&[u8]>| Value {
            mem: Bytes {
                ptr: slice.map_or(ptr::null(), <[u8]>::as_ptr).cast_mut().cast(),
                size: slice.map_or(0, <[u8]>::len),
            },
        };
        let reports: *const Reports = if address.is_checkpoint { &*self.reports } else { ptr::null() };
        let list = header_list(headers);
        let fields = [
            Field { vtype: RD_KAFKA_VTYPE_RKT, u: Value { rkt: topic.as_ptr() } },
            Field { vtype: RD_KAFKA_VTYPE_PARTITION, u: Value { i32_: address.partition.unwrap_or(-1) } },
            Field { vtype: RD_KAFKA_VTYPE_MSGFLAGS, u: Value { i: sys::RD_KAFKA_MSG_F_COPY as c_int } },
            Field { vtype: RD_KAFKA_VTYPE_KEY, u: bytes(Some(key)) },
            Field { vtype: RD_KAFKA_VTYPE_VALUE, u: bytes(value) },
            Field { vtype: RD_KAFKA_VTYPE_OPAQUE, u: Value { ptr: reports.cast_mut().cast() } },
            Field { vtype: RD_KAFKA_VTYPE_HEADERS, u: Value { headers: list } },
        ];
        // SAFETY: each field has the member that its type names. The client copies key and value, and takes
        // over the headers unless it fails. `reports` outlives the client.
        unsafe {
            let produced =
                check(sys::rd_kafka_produceva(self.client.as_ptr(), fields.as_ptr(), fields.len()));
            if produced.is_err() && !list.is_null() {
                sys::rd_kafka_headers_destroy(list);
            }
            produced
        }
    }

    /// Waits until every queued record has been written or has failed. A failure fails the next call.
    pub(super) fn flush(&mut self, patience: Duration) -> Result<(), Doubt> {
        // SAFETY: the client is alive.
        match unsafe { sys::rd_kafka_flush(self.client.as_ptr(), millis(patience)) }.into() {
            RDKafkaErrorCode::NoError => Ok(()),
            code => Err(Doubt(format!("the records were not written: {code}"))),
        }
    }

    pub(super) fn send_offsets(
        &mut self,
        offsets: &TopicPartitionList,
        generation: &Generation,
        patience: Duration,
    ) -> Result<(), Doubt> {
        let client = self.client.as_ptr();
        // SAFETY: all three are alive, the call copies what it keeps, and the error is ours.
        unsafe {
            check(sys::rd_kafka_send_offsets_to_transaction(
                client,
                offsets.ptr(),
                generation.0.as_ptr(),
                millis(patience),
            ))
        }
    }

    /// Commits. A record that could not be delivered fails the commit.
    pub(super) fn commit(&mut self, patience: Duration) -> Result<Vec<(u32, i64)>, Doubt> {
        // SAFETY: the client is alive, and the error is ours.
        unsafe { check(sys::rd_kafka_commit_transaction(self.client.as_ptr(), millis(patience)))? };
        Ok(std::mem::take(&mut self.reports.lock()))
    }
}

impl Drop for Producer {
    fn drop(&mut self) {
        // SAFETY: we own the handles, and release the topics before their client.
        unsafe {
            self.topics.iter().for_each(|(_, topic)| sys::rd_kafka_topic_destroy(topic.as_ptr()));
            sys::rd_kafka_destroy(self.client.as_ptr());
        }
    }
}

/// Null if there are none.
fn header_list(headers: &[(&str, Cow<'_, str>)]) -> *mut sys::rd_kafka_headers_t {
    if headers.is_empty() {
        return ptr::null_mut();
    }
    // SAFETY: the list is new and so writable, and it copies each name and value by its length.
    unsafe {
        let list = sys::rd_kafka_headers_new(headers.len());
        for (name, value) in headers {
            sys::rd_kafka_header_add(
                list,
                name.as_ptr().cast(),
                name.len().cast_signed(),
                value.as_ptr().cast(),
                value.len().cast_signed(),
            );
        }
        list
    }
}

fn millis(time: Duration) -> c_int {
    time.as_millis().try_into().unwrap_or(c_int::MAX)
}

/// # Safety
///
/// `error` is null, or an error that the caller owns and does not use again.
unsafe fn check(error: *mut sys::rd_kafka_error_t) -> Result<(), Doubt> {
    if error.is_null() {
        return Ok(());
    }
    // SAFETY: by the contract above; the text is copied before the error is destroyed.
    unsafe {
        let code = RDKafkaErrorCode::from(sys::rd_kafka_error_code(error));
        let doubt = Doubt(format!(
            "{code:?}: {}",
            CStr::from_ptr(sys::rd_kafka_error_string(error)).to_string_lossy()
        ));
        sys::rd_kafka_error_destroy(error);
        Err(doubt)
    }
}

unsafe extern "C" fn on_delivery(
    _: *mut sys::rd_kafka_t,
    record: *const sys::rd_kafka_message_t,
    _: *mut c_void,
) {
    // SAFETY: librdkafka passes a live record, whose opaque pointer is the one that `produce` gave it.
    let (record, reports) = unsafe { (&*record, (*record)._private.cast::<Reports>().as_ref()) };
    // A record that was sent twice, and taken the first time, may come without an offset.
    if let Some(reports) = reports.filter(|_| record.offset >= 0) {
        reports.lock().push((record.partition.cast_unsigned(), record.offset));
    }
}

unsafe extern "C" fn on_log(
    _: *const sys::rd_kafka_t,
    _level: c_int,
    _facility: *const c_char,
    line: *const c_char,
) {
    // SAFETY: librdkafka passes a C string that lives for the call.
    let line = unsafe { CStr::from_ptr(line) };
    // Whatever matters to a transaction comes back as its error.
    tracing::debug!(target: "librdkafka", "{}", line.to_string_lossy());
}
