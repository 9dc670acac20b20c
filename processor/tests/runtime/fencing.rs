//! One transaction of an owner is stopped at an exact request, and goes on once it should no longer count.

use crate::broker::Broker;
use crate::rig::{COMPACT, DOUBTS, Instance, RUNNING, Rig, metric, reaches};
use anyhow::{Result, bail};
use kafka_protocol::messages::describe_transactions_response::TransactionState;
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::{
    ApiKey, DescribeTransactionsRequest, DescribeTransactionsResponse, GroupId, LeaveGroupRequest,
    LeaveGroupResponse, TransactionalId,
};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::BaseRecord;
use sagastream_stack::{Hold, wait_for};
use std::time::Duration;
use tempfile::{TempDir, tempdir};

const KEY: &str = "key-0";
/// Several for each of an instance's producers.
const MAX_TURNS: usize = 20;
const COMMITS: &str = "commit_seconds_count";

/// An application of one task, whose owner is idle and has counted [`KEY`] to 1.
struct Scene {
    broker: &'static Broker,
    rig: Rig,
    owner: Instance,
    member_id: String,
    folders: [TempDir; 2],
}

impl Scene {
    async fn new(app: &str) -> Result<Self> {
        let (broker, folders) = (Broker::shared().await?, [tempdir()?, tempdir()?]);
        let mut rig = Rig::shaped(app, 1, &[COMPACT]).await?;
        let owner = rig.launch_victim(folders[0].path()).await?;
        rig.count(1, 1).await?;
        let member_id = wait_for("the group", async || broker.members(app).await).await?.remove(0);
        Ok(Self { broker, rig, owner, member_id, folders })
    }

    /// A second instance, which has joined and holds nothing.
    async fn add_heir(&self) -> Result<Instance> {
        let heir = self.rig.launch(self.folders[1].path()).await?;
        self.wait_for_both().await?;
        Ok(heir)
    }

    async fn wait_for_both(&self) -> Result<()> {
        let both =
            async || Ok(self.broker.members(&self.rig.app).await?.filter(|members| members.len() == 2));
        wait_for("a group of two", both).await.map(drop)
    }

    /// What the owner's transactional ids begin with. A static member's id is its instance's and a UUID.
    fn producers(&self) -> String {
        format!("{}-{}-", self.rig.app, self.member_id.split('-').next().unwrap_or_default())
    }

    /// Sends a message, and stops the owner's next transaction at this request.
    async fn stop_at(&self, request: ApiKey, kind: &str) -> Result<Hold> {
        let mut hold = self.broker.hold(request, &self.producers());
        self.rig.send(KEY, kind);
        hold.caught().await?;
        Ok(hold)
    }

    /// Sends one message after another, until the owner's first producer comes to this request.
    async fn count_until(&mut self, request: ApiKey, total: &mut usize) -> Result<Hold> {
        let mut hold = self.broker.hold(request, &format!("{}0", self.producers()));
        for _ in 0..MAX_TURNS {
            *total += 1;
            tokio::select! {
                biased;
                counted = self.rig.count(1, *total) => counted?,
                caught = hold.caught() => return caught.map(|()| hold),
            }
        }
        bail!("the first producer never came to {request:?}")
    }

    async fn first_producer(&self) -> Result<TransactionState> {
        let id = TransactionalId(format!("{}0", self.producers()).into());
        let request = DescribeTransactionsRequest::default().with_transactional_ids(vec![id]);
        let mut answer: DescribeTransactionsResponse =
            self.broker.ask(ApiKey::DescribeTransactions, 0, &request).await?;
        Ok(answer.transaction_states.remove(0))
    }

    /// Puts the owner out of its group, as the end of its session would. Like one that is frozen or cut off,
    /// it is not told until the holds are dropped.
    async fn evict(&self) -> Result<Vec<Hold>> {
        let mut heartbeats = self.broker.hold_all(ApiKey::Heartbeat, &self.member_id);
        heartbeats[0].caught().await?;
        let request = LeaveGroupRequest::default()
            .with_group_id(GroupId(self.rig.app.clone().into()))
            .with_members(vec![MemberIdentity::default().with_member_id(self.member_id.clone().into())]);
        let answer: LeaveGroupResponse = self.broker.ask(ApiKey::LeaveGroup, 4, &request).await?;
        assert_eq!(answer.members[0].error_code, 0);
        Ok(heartbeats)
    }

    /// Lets the owner's transaction go on, and checks that it fails.
    async fn fails_after(&self, hold: Hold) -> Result<()> {
        let commits = metric(&self.owner, COMMITS);
        hold.release();
        let ended = async || {
            Ok((metric(&self.owner, DOUBTS) > 0 || metric(&self.owner, COMMITS) > commits).then_some(()))
        };
        wait_for("the transaction's end", ended).await?;
        assert!(metric(&self.owner, DOUBTS) > 0, "a former owner has committed");
        Ok(())
    }
}

/// The transaction has not begun, so the heir finds nothing to abort: only the offsets can fence it.
#[tokio::test]
async fn a_frozen_owner_cannot_commit_input_once_its_task_has_moved() -> Result<()> {
    let mut it = Scene::new("frozen-input").await?;
    let _heir = it.add_heir().await?;
    let frozen = it.stop_at(ApiKey::AddPartitionsToTxn, "Add").await?;
    let _unaware = it.evict().await?;
    it.rig.hear(2).await?;
    it.fails_after(frozen).await?;
    it.rig.count(1, 3).await
}

#[tokio::test]
async fn a_frozen_owner_cannot_commit_a_timer_once_its_task_has_moved() -> Result<()> {
    let mut it = Scene::new("frozen-timer").await?;
    let _heir = it.add_heir().await?;
    let reminding = it.stop_at(ApiKey::EndTxn, "Remind").await?;
    let mut frozen = it.broker.hold(ApiKey::AddPartitionsToTxn, &it.producers());
    reminding.release();
    frozen.caught().await?;
    let _unaware = it.evict().await?;
    it.rig.hear(3).await?;
    it.fails_after(frozen).await?;
    it.rig.send(KEY, "Add");
    it.rig.hear(4).await?;
    assert_eq!(it.rig.said[KEY], ["Add 1", "Remind 1", "Due 1", "Add 2"]);
    Ok(())
}

/// Kafka would take its offsets, since it is a member of the current generation.
#[tokio::test]
async fn a_former_owner_that_has_rejoined_with_nothing_cannot_commit_its_old_work() -> Result<()> {
    let mut it = Scene::new("rejoined").await?;
    let _heir = it.add_heir().await?;
    let frozen = it.stop_at(ApiKey::AddPartitionsToTxn, "Add").await?;
    let unaware = it.evict().await?;
    it.rig.hear(2).await?;
    drop(unaware);
    it.wait_for_both().await?;
    let has_rejoined = async || Ok((it.owner.is_ready() && metric(&it.owner, RUNNING) == 0).then_some(()));
    wait_for("the former owner to rejoin", has_rejoined).await?;
    it.fails_after(frozen).await?;
    it.rig.count(1, 3).await
}

#[tokio::test]
async fn a_commit_that_is_delayed_past_a_takeover_loses_and_repeats_nothing() -> Result<()> {
    let mut it = Scene::new("overtaken").await?;
    let _heir = it.add_heir().await?;
    let commit = it.stop_at(ApiKey::EndTxn, "Add").await?;
    let _unaware = it.evict().await?;
    it.rig.hear(2).await?;
    it.fails_after(commit).await?;
    it.rig.count(1, 3).await
}

#[tokio::test]
async fn a_takeover_waits_for_a_commit_that_it_cannot_abort() -> Result<()> {
    let mut it = Scene::new("awaited").await?;
    let heir = it.rig.launch_victim(it.folders[1].path()).await?;
    it.wait_for_both().await?;
    let commit = it.stop_at(ApiKey::EndTxn, "Add").await?;
    let mut searches = it.broker.hold_all(ApiKey::DescribeTransactions, &it.producers());
    let _unaware = it.evict().await?;

    // The heir's first search for the transaction is lost. It searches again only if it has waited.
    searches.remove(0).caught().await?;
    tokio::select! {
        caught = searches[0].caught() => caught?,
        running = reaches(&heir, RUNNING, 1) => running?,
    }
    commit.release();
    drop(searches);
    it.rig.count(1, 3).await
}

#[tokio::test]
async fn a_commit_that_is_delayed_into_its_producers_next_transaction_does_not_end_it() -> Result<()> {
    let (mut it, mut total) = (Scene::new("straggler").await?, 1);
    let commit = it.count_until(ApiKey::EndTxn, &mut total).await?;
    let delayed = it.first_producer().await?;
    reaches(&it.owner, DOUBTS, 1).await?;
    it.rig.hear(total).await?;

    // The next has written its records, and not yet its offsets.
    let half_done = it.count_until(ApiKey::AddOffsetsToTxn, &mut total).await?;
    commit.release();
    let next = it.first_producer().await?;
    assert_ne!((next.producer_id, next.producer_epoch), (delayed.producer_id, delayed.producer_epoch));
    assert_eq!(&*next.transaction_state, "Ongoing");
    half_done.release();
    it.rig.count(1, total + 1).await
}

#[tokio::test]
async fn a_commit_whose_answer_is_lost_loses_and_repeats_nothing() -> Result<()> {
    let mut it = Scene::new("unanswered").await?;
    let mut answer = it.broker.proxy.hold_response(ApiKey::EndTxn as i16, &it.producers());
    it.rig.count(1, 2).await?;
    answer.caught().await?;
    drop(answer);
    reaches(&it.owner, DOUBTS, 1).await?;
    it.rig.count(1, 3).await
}

/// As after a restore from a leader that had been deposed, and lacked the last records.
#[tokio::test]
async fn a_task_whose_changelog_has_grown_since_its_restore_is_restored_again() -> Result<()> {
    let mut it = Scene::new("grown").await?;
    it.owner.stop()?;
    let mut first = it.broker.hold(ApiKey::AddPartitionsToTxn, &it.producers());
    drop(it.owner);
    let _owner = it.rig.launch_victim(it.folders[0].path()).await?;
    first.caught().await?;
    it.rig.send_record(BaseRecord::to("grown.changelog").key(KEY));
    it.rig.flush()?;
    first.release();
    it.rig.send(KEY, "Add");
    it.rig.hear(2).await?;
    assert_eq!(it.rig.said[KEY], ["Add 1", "Add 1"]);
    Ok(())
}

/// The join of a process that is gone at once stands for a late copy of the owner's own.
#[tokio::test]
async fn an_instance_that_is_replaced_once_joins_again() -> Result<()> {
    let mut it = Scene::new("replaced").await?;
    let instance_id = it.member_id.split('-').next().unwrap_or_default();
    let double: BaseConsumer =
        it.rig.kafka.consumer("replaced").set("group.instance.id", instance_id).create()?;
    double.subscribe(&["replaced.forwarded"])?;
    let has_replaced = async || {
        double.poll(Duration::ZERO);
        Ok(it.broker.members("replaced").await?.filter(|members| !members.contains(&it.member_id)))
    };
    wait_for("the owner to be replaced", has_replaced).await?;
    drop(double);
    it.rig.count(1, 2).await
}
