//! Taking a task over from its changelog, whatever that holds.

use crate::broker::Broker;
use crate::rig::{COMPACT, RESTORED, RUNNING, Rig, metric, reaches};
use anyhow::Result;
use kafka_protocol::messages::ApiKey;
use rdkafka::admin::{AdminClient, AdminOptions, AlterConfig, ResourceSpecifier};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};
use rdkafka::{Message, Offset, TopicPartitionList};
use sagastream_stack::{PATIENCE, wait_for};
use tempfile::tempdir;

const KEYS: usize = 500;

fn changelog(rig: &Rig) -> String {
    format!("{}.changelog", rig.app)
}

/// Runs an instance on an empty folder, until every key has counted up to `total`.
async fn count_afresh(rig: &mut Rig, total: usize) -> Result<()> {
    let state = tempdir()?;
    let _instance = rig.start(state.path()).await?;
    rig.count(KEYS, total).await
}

/// Begins a transaction as an instance of the application would, which deletes a key and has an output.
/// Kafka would time it out only long after the test has given up.
fn leave_open(rig: &Rig) -> Result<ThreadedProducer<DefaultProducerContext>> {
    let producer: ThreadedProducer<_> = (rig.kafka.producer())
        .set("transactional.id", format!("{}-dead-0", rig.app))
        .set("transaction.timeout.ms", "900000")
        .create()?;
    producer.init_transactions(PATIENCE)?;
    producer.begin_transaction()?;
    for topic in [changelog(rig), format!("{}.out", rig.app)] {
        let record = BaseRecord::<str, str>::to(&topic).partition(0).key("key-0");
        producer.send(record).map_err(|(error, _)| error)?;
    }
    producer.flush(PATIENCE)?;
    Ok(producer)
}

#[tokio::test]
async fn a_new_owner_aborts_a_dead_owners_transaction_and_does_not_wait_for_its_timeout() -> Result<()> {
    let mut rig = Rig::shaped("orphan", 1, &[COMPACT]).await?;
    count_afresh(&mut rig, 1).await?;
    let _dead = leave_open(&rig)?;
    count_afresh(&mut rig, 2).await
}

#[tokio::test]
async fn a_changelog_that_ends_in_a_marker_or_in_aborted_records_restores_whole() -> Result<()> {
    let mut rig = Rig::shaped("tails", 1, &[COMPACT]).await?;
    count_afresh(&mut rig, 1).await?;
    count_afresh(&mut rig, 2).await?;
    leave_open(&rig)?.abort_transaction(PATIENCE)?;
    count_afresh(&mut rig, 3).await
}

#[tokio::test]
async fn a_changelog_that_the_broker_recompresses_restores_whole() -> Result<()> {
    let mut rig = Rig::shaped("zstd", 1, &[COMPACT, ("compression.type", "zstd")]).await?;
    count_afresh(&mut rig, 1).await?;
    count_afresh(&mut rig, 2).await
}

#[tokio::test]
async fn a_changelog_that_has_been_compacted_restores_whole() -> Result<()> {
    let configs = &[COMPACT, ("segment.ms", "1"), ("min.cleanable.dirty.ratio", "0")];
    let (mut rig, first, second) = (Rig::shaped("compacted", 1, configs).await?, tempdir()?, tempdir()?);
    let admin: AdminClient<_> = rig.kafka.client().create()?;
    let eager = AlterConfig::new(ResourceSpecifier::Broker(1)).set("log.cleaner.backoff.ms", "500");
    admin.alter_configs([&eager], &AdminOptions::new()).await?.remove(0).map_err(|(_, code)| code)?;

    // The first folder is left at an offset that compaction removes.
    let instance = rig.start(first.path()).await?;
    rig.count(KEYS, 1).await?;
    drop(instance);
    drop(rig.start(first.path()).await?);
    leave_open(&rig)?.abort_transaction(PATIENCE)?;
    let instance = rig.start(second.path()).await?;
    for total in 2..=4 {
        rig.count(KEYS, total).await?;
    }
    drop(instance);
    wait_for("compaction", async || Ok((first_offset(&rig)? > 2 * KEYS as i64).then_some(()))).await?;

    count_afresh(&mut rig, 5).await?;
    let _instance = rig.start(first.path()).await?;
    rig.count(KEYS, 6).await
}

/// Of the oldest record that is left in the changelog.
fn first_offset(rig: &Rig) -> Result<i64> {
    let (reader, mut start): (BaseConsumer, _) =
        (rig.kafka.consumer("reader").create()?, TopicPartitionList::new());
    start.add_partition_offset(&changelog(rig), 0, Offset::Beginning)?;
    reader.assign(&start)?;
    Ok(reader.poll(PATIENCE).transpose()?.map_or(0, |record| record.offset()))
}

#[tokio::test]
async fn a_new_instance_joins_only_once_it_has_caught_up_and_then_takes_over_from_the_tail() -> Result<()> {
    let (broker, first, second) = (Broker::shared().await?, tempdir()?, tempdir()?);
    let mut rig = Rig::shaped("standby", 1, &[COMPACT]).await?;
    let owner = rig.start(first.path()).await?;
    rig.count(KEYS, 1).await?;

    // By its second try it has had seconds in which to join.
    let mut reads = broker.hold_all(ApiKey::Fetch, &changelog(&rig));
    let standby = rig.launch_victim(second.path()).await?;
    reads[1].caught().await?;
    assert_eq!(broker.members(&rig.app).await?.map(|members| members.len()), Some(1));
    drop(reads);
    wait_for("the standby to join", async || Ok(standby.is_ready().then_some(()))).await?;

    // It goes on following.
    rig.count(KEYS, 2).await?;
    reaches(&standby, RESTORED, 2 * KEYS as u64).await?;
    let followed = metric(&standby, RESTORED);
    assert_eq!(metric(&standby, RUNNING), 0);
    owner.stop()?;
    rig.count(KEYS, 3).await?;
    let tail = metric(&standby, RESTORED) - followed;
    assert!(tail < KEYS as u64 / 2, "the takeover read {tail} records");
    Ok(())
}

#[tokio::test]
async fn a_restore_that_is_interrupted_keeps_its_progress() -> Result<()> {
    const KEYS: usize = 14_000;
    let (broker, first, second) = (Broker::shared().await?, tempdir()?, tempdir()?);
    let mut rig = Rig::shaped("interrupted", 1, &[COMPACT]).await?;
    let instance = rig.start(first.path()).await?;
    // These do not compress, so the changelog takes more than one read.
    let random = || uuid::Uuid::new_v4().simple();
    (0..KEYS).for_each(|_| rig.send(&format!("{}{}{}", random(), random(), random()), "Add"));
    rig.hear(KEYS).await?;
    drop(instance);

    let mut reads = broker.hold_all(ApiKey::Fetch, &changelog(&rig));
    let instance = rig.launch_victim(second.path()).await?;
    reads[0].caught().await?;
    reads.remove(0).release();
    reads[0].caught().await?;
    instance.stop()?;
    let before = metric(&instance, RESTORED) as usize;
    drop((instance, reads));
    assert!((KEYS / 10..KEYS).contains(&before), "it was stopped after {before} records");

    let instance = rig.start(second.path()).await?;
    rig.said.keys().for_each(|key| rig.send(key, "Add"));
    rig.hear(2 * KEYS).await?;
    rig.assert_counted(KEYS, 2);
    let after = metric(&instance, RESTORED) as usize;
    assert!(before + after < KEYS + KEYS / 10, "it read {before} records, and then {after}");
    Ok(())
}
