//! A clean stop.

use crate::participant::{Act, Participant};
use crate::servers::{SERVERS, command};
use anyhow::Result;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Offset, TopicPartitionList};
use sagastream_kit::CancellationToken;
use sagastream_proto::Intent::Do;
use sagastream_proto::partition_for;
use sagastream_stack::PATIENCE;
use sagastream_transport::DEFAULT_PARTITIONS;
use tokio::time::timeout;

#[tokio::test]
async fn a_stop_finishes_the_command_under_way_sends_its_answer_and_commits_its_offset() -> Result<()> {
    let participant = Participant::new("stopping").await?;
    let (closed, stop) = (participant.close_gate().await?, CancellationToken::new());
    let running = tokio::spawn(participant.service().step(Act).run(stop.clone()));
    let under_way = command("Act", Do, "saga", r#""wait""#);
    participant.wire.send(&under_way).await?;
    participant.wait_at_gate(1).await?;
    stop.cancel();
    closed.commit().await?;
    running.await??;

    assert_eq!(participant.wire.reply_to(&under_way).await?.kind, "Applied");
    let group: BaseConsumer = SERVERS.kafka.consumer("stopping.stopping.commands").create()?;
    let mut partition = TopicPartitionList::new();
    partition.add_partition("stopping.commands", partition_for(b"saga", DEFAULT_PARTITIONS) as i32);
    assert_eq!(group.committed_offsets(partition, PATIENCE)?.elements()[0].offset(), Offset::Offset(1));
    Ok(())
}

#[tokio::test]
async fn a_stop_does_not_wait_for_a_stuck_handler_and_the_next_instance_does_its_work_once() -> Result<()> {
    let participant = Participant::new("stuck").await?;
    let (closed, stop) = (participant.close_gate().await?, CancellationToken::new());
    let running = tokio::spawn(participant.service().step(Act).run(stop.clone()));
    let stuck = command("Act", Do, "saga", r#""wait""#);
    participant.wire.send(&stuck).await?;
    participant.wait_at_gate(1).await?;
    stop.cancel();
    timeout(PATIENCE, running).await???;

    closed.commit().await?;
    participant.run(|service| service.step(Act));
    assert_eq!(participant.wire.reply_to(&stuck).await?.kind, "Applied");
    assert_eq!(participant.effects().await?, ["do saga"]);
    Ok(())
}
