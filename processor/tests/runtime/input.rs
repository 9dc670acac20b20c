//! Whatever is in an input topic, and wherever.

use crate::rig::{Rig, message, metric, total};
use anyhow::Result;
use rdkafka::admin::{AdminClient, AdminOptions};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, Producer, ThreadedProducer};
use rdkafka::{Offset, TopicPartitionList};
use sagastream_processor::Error;
use sagastream_proto::{Timestamp, partition_for};
use sagastream_stack::PATIENCE;
use sagastream_transport::{Topic, ensure_topics};
use tempfile::tempdir;

#[tokio::test]
async fn a_record_on_the_wrong_partition_reaches_its_owner() -> Result<()> {
    let (mut rig, state) = (Rig::new("misrouted").await?, tempdir()?);
    let instance = rig.start(state.path()).await?;
    for partition in 0..4 {
        rig.send_raw(Some(partition), "not the saga's id", message("a", "Add").as_bytes());
    }
    rig.hear(4).await?;
    rig.assert_counted(1, 4);
    assert_eq!(total(&instance, "a").await?, Some(4));
    instance.stop()?;
    assert_eq!(metric(&instance, "forwarded_records_total"), 3);
    Ok(())
}

#[tokio::test]
async fn a_record_is_forwarded_whatever_its_timestamp() -> Result<()> {
    let (mut rig, state) = (Rig::new("timestamps").await?, tempdir()?);
    let configs = &[("message.timestamp.before.max.ms", "3600000")];
    ensure_topics(&rig.kafka, &[Topic { partitions: 4, configs, ..Topic::new("timestamps.forwarded") }])
        .await?;
    let _instance = rig.start(state.path()).await?;
    let (value, yesterday) = (message("a", "Add"), Timestamp::now().millis().cast_signed() - 86_400_000);
    for partition in 0..4 {
        rig.send_record(
            BaseRecord::to(&rig.input).partition(partition).timestamp(yesterday).payload(value.as_bytes()),
        );
    }
    rig.hear(4).await?;
    rig.assert_counted(1, 4);
    Ok(())
}

#[tokio::test]
#[allow(unsafe_code, invalid_from_utf8_unchecked)]
async fn a_header_whose_name_is_not_text_is_ignored() -> Result<()> {
    let (mut rig, state) = (Rig::new("headers").await?, tempdir()?);
    let _instance = rig.start(state.path()).await?;
    // SAFETY: the name is only copied, as bytes. The client has no other way to write one like it.
    let key = unsafe { str::from_utf8_unchecked(b"caf\xe9") };
    let (headers, value) =
        (OwnedHeaders::new().insert(Header { key, value: Some("1") }), message("a", "Add"));
    rig.send_record(BaseRecord::to(&rig.input).key("a").headers(headers).payload(value.as_bytes()));
    rig.hear(1).await?;
    rig.assert_counted(1, 1);
    Ok(())
}

#[tokio::test]
async fn a_bad_record_becomes_a_dead_letter_and_its_partition_goes_on() -> Result<()> {
    let (mut rig, state) = (Rig::new("bad-records").await?, tempdir()?);
    let _instance = rig.start(state.path()).await?;
    let huge = format!("[{}0]", "0,".repeat(490_000));
    for value in ["not json", "", r#"{"type":"Add"}"#, &message("a", "Explode"), &huge] {
        rig.send_raw(None, "a", value.as_bytes());
    }
    rig.send("a", "Add");
    rig.read_until("the dead letters", |rig| rig.dead_letters.len() == 5 && !rig.said.is_empty()).await?;

    rig.assert_counted(1, 1);
    rig.dead_letters.sort_by_key(|letter| letter.origin.offset);
    let causes = ["invalid JSON", "no value", "messageId", "does not take Explode", "invalid JSON"];
    for (letter, cause) in rig.dead_letters.iter().zip(causes) {
        assert!(letter.attempts[0].error.contains(cause), "{:?} lacks {cause:?}", letter.attempts);
        assert_eq!(letter.origin.topic, rig.input);
    }
    assert_eq!(rig.dead_letters[0].original, "bm90IGpzb24=");
    assert_eq!(rig.dead_letters[3].saga_id.as_deref(), Some("a"));
    assert!(rig.dead_letters[4].truncated);
    Ok(())
}

#[tokio::test]
async fn a_record_of_an_aborted_transaction_is_never_processed() -> Result<()> {
    let (mut rig, state) = (Rig::new("aborted").await?, tempdir()?);
    let _instance = rig.start(state.path()).await?;
    let producer: ThreadedProducer<_> = rig.kafka.producer().set("transactional.id", "aborter").create()?;
    producer.init_transactions(PATIENCE)?;
    producer.begin_transaction()?;
    producer
        .send(BaseRecord::to(&rig.input).key("a").payload(&message("a", "Add")))
        .map_err(|(error, _)| error)?;
    producer.flush(PATIENCE)?;
    producer.abort_transaction(PATIENCE)?;
    rig.send("a", "Dismiss");
    rig.hear(1).await?;
    assert_eq!(rig.said["a"], ["Dismiss 0"]);
    Ok(())
}

#[tokio::test]
async fn input_that_expired_unread_stops_the_instance_until_that_is_accepted() -> Result<()> {
    let (mut rig, state) = (Rig::new("expired").await?, tempdir()?);
    let instance = rig.start(state.path()).await?;
    rig.send("a", "Add");
    rig.hear(1).await?;
    drop(instance);

    rig.send("a", "Add");
    rig.flush()?;
    let mut cut = TopicPartitionList::new();
    cut.add_partition_offset(&rig.input, partition_for(b"a", 4).cast_signed(), Offset::Offset(2))?;
    let admin: AdminClient<_> = rig.kafka.client().create()?;
    admin.delete_records(&cut, &AdminOptions::new()).await?;

    let instance = rig.launch(state.path()).await?;
    tokio::time::timeout(PATIENCE, instance.stopping()).await?;
    assert!(matches!(instance.stop(), Err(Error::InputLost { offset: 1, .. })));
    drop(instance);

    for (count, accept_lost_input) in [(2, true), (3, false)] {
        rig.accept_lost_input = accept_lost_input;
        let _instance = rig.start(state.path()).await?;
        rig.send("a", "Add");
        rig.hear(count).await?;
    }
    rig.assert_counted(1, 3);
    Ok(())
}

#[tokio::test]
async fn a_backlog_passes_through_a_topic_that_takes_only_small_batches() -> Result<()> {
    let (mut rig, state) = (Rig::new("narrow").await?, tempdir()?);
    let configs = &[("max.message.bytes", "2000")];
    ensure_topics(&rig.kafka, &[Topic { partitions: 4, configs, ..Topic::new("narrow.forwarded") }]).await?;
    for key in (0..2000).map(|key| format!("key-{key}")) {
        rig.send_raw(Some(0), &key, message(&key, "Add").as_bytes());
    }
    rig.flush()?;
    let instance = rig.start(state.path()).await?;
    rig.hear(2000).await?;
    rig.assert_counted(2000, 1);
    assert!(metric(&instance, "transactions_in_doubt_total") > 0, "no batch was refused");
    Ok(())
}
