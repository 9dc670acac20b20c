//! Input that Kafka has deleted.

use crate::messages::Listen;
use crate::participant::{Act, Participant};
use crate::servers::{SERVERS, Wire, command};
use anyhow::Result;
use rdkafka::admin::{AdminClient, AdminOptions};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{FutureProducer, FutureRecord, Producer};
use rdkafka::{Offset, TopicPartitionList};
use sagastream_kit::{CancellationToken, Service};
use sagastream_proto::Intent::Do;
use sagastream_proto::partition_for;
use sagastream_stack::{PATIENCE, wait_for};
use sagastream_transport::{DEFAULT_PARTITIONS, Quiet};

const SAGA: &str = "saga";

fn partition(topic: &str, offset: Offset) -> Result<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    list.add_partition_offset(topic, partition_for(SAGA.as_bytes(), DEFAULT_PARTITIONS) as i32, offset)?;
    Ok(list)
}

/// Deletes all that the saga's partition holds, as retention would.
pub(crate) async fn expire(topic: &str) -> Result<()> {
    let admin: AdminClient<Quiet> = SERVERS.kafka.client().create_with_context(Quiet)?;
    let deleted = admin.delete_records(&partition(topic, Offset::End)?, &AdminOptions::new()).await?;
    Ok(deleted.elements()[0].error()?)
}

/// Runs a service until `work` is done, and stops it cleanly.
async fn run_during(service: Service, work: impl Future<Output = Result<()>>) -> Result<()> {
    let stop = CancellationToken::new();
    let work = async { work.await.map(|()| stop.cancel()) };
    tokio::try_join!(async { Ok(service.run(stop.clone()).await?) }, work).map(drop)
}

pub(crate) async fn failure_of(service: Service) -> Result<String> {
    let ended = tokio::time::timeout(PATIENCE, service.run(CancellationToken::new())).await?;
    Ok(ended.expect_err("nothing stopped it").to_string())
}

#[tokio::test]
async fn a_command_that_expired_unread_stops_the_service_and_one_that_was_read_does_not() -> Result<()> {
    let participant = Participant::new("expiry").await?;
    let (topic, act) = ("expiry.commands", || command("Act", Do, SAGA, r#""ok""#));
    // The processor's commands are followed by a transaction's marker, which no handler sees.
    let producer: FutureProducer = SERVERS.kafka.producer().set("transactional.id", "expiry").create()?;
    producer.init_transactions(PATIENCE)?;
    producer.begin_transaction()?;
    let value = act().encode();
    producer.send(FutureRecord::to(topic).key(SAGA).payload(&value), PATIENCE).await.map_err(|it| it.0)?;
    producer.commit_transaction(PATIENCE)?;
    let group: BaseConsumer = SERVERS.kafka.consumer("expiry.expiry.commands").create()?;
    let past_the_marker = async || {
        let committed = group.committed_offsets(partition(topic, Offset::Invalid)?, PATIENCE)?;
        Ok((committed.elements()[0].offset() == Offset::Offset(2)).then_some(()))
    };
    run_during(participant.service().step(Act), wait_for("the offset", past_the_marker)).await?;

    expire(topic).await?;
    let answered = async { participant.wire.exchange(&act()).await.map(drop) };
    run_during(participant.service().step(Act), answered).await?;

    participant.wire.send(&act()).await?;
    expire(topic).await?;
    let failure = failure_of(participant.service().step(Act)).await?;
    assert!(failure.contains("expired unread") && failure.contains("must read offset 3"), "{failure}");
    Ok(())
}

#[tokio::test]
async fn input_that_expires_while_the_service_is_behind_stops_it() -> Result<()> {
    let participant = Participant::new("behind").await?;
    let closed = participant.close_gate().await?;
    let fall_behind = async {
        participant.wire.send(&command("Act", Do, SAGA, r#""wait""#)).await?;
        participant.wait_at_gate(1).await?;
        // Far more than the consumer fetches ahead.
        let bulky = command("Act", Do, SAGA, format!("{:?}", "x".repeat(900_000)));
        for _ in 0..200 {
            participant.wire.send(&bulky).await?;
        }
        expire("behind.commands").await?;
        anyhow::Ok(closed.commit().await?)
    };
    let (failure, ()) = tokio::try_join!(failure_of(participant.service().step(Act)), fall_behind)?;
    assert!(failure.contains("expired unread"), "{failure}");
    Ok(())
}

#[tokio::test]
async fn only_a_service_that_is_new_to_a_topic_of_events_may_begin_after_its_start() -> Result<()> {
    let participant = Participant::new("newcomer").await?;
    let wire = Wire::new(&SERVERS.kafka, "old-news", "old-news").await?;
    for wire in [&wire, &participant.wire] {
        wire.send(&command("First", Do, SAGA, "{}")).await?;
    }
    tokio::try_join!(expire("old-news"), expire("newcomer.commands"))?;
    assert!(failure_of(participant.service().step(Act)).await?.contains("expired unread"));

    wire.send(&command("Second", Do, SAGA, "{}")).await?;
    let heard = async || Ok((participant.effects().await? == ["Second"]).then_some(()));
    run_during(participant.service().events("old-news", Listen), wait_for("the event", heard)).await?;

    // Under another name it has no offsets, as when they have expired too.
    let returning = Service::new("returning", SERVERS.kafka.clone(), participant.database.clone());
    assert!(failure_of(returning.events("old-news", Listen)).await?.contains("expired unread"));
    Ok(())
}
