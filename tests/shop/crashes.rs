//! Processes that die while orders are under way.

use crate::fixture::{Fixture, RATE, states};
use anyhow::Result;
use nix::sys::signal::Signal;
use sagastream_auditor::{Ending, Pace, Progress, Workload, run_load};
use sagastream_stack::{DataFolder, Kafka, Lifespan, Role, Shop, wait_for};
use std::cell::Cell;
use std::collections::BTreeSet;

#[tokio::test]
async fn killing_the_processor_under_load_loses_and_repeats_nothing() -> Result<()> {
    kill_the_processor_under_load(|_| Ok(())).await
}

#[tokio::test]
async fn killing_the_processor_and_deleting_its_state_loses_and_repeats_nothing() -> Result<()> {
    kill_the_processor_under_load(|shop| Ok(std::fs::remove_dir_all(shop.state_dir())?)).await
}

async fn kill_the_processor_under_load(while_dead: impl Fn(&Shop) -> Result<()>) -> Result<()> {
    let mut it = Fixture::start().await?;
    let (access, progress, done) = (it.shop.access(), Progress::default(), Cell::new(false));
    let load = run_load(&access, Workload::new(1).take_while(|_| !done.get()), Pace::Rate(RATE), &progress);
    let kills = async {
        for hold_sagas_open in [false, true] {
            fifty_more("orders to end", || progress.ended()).await?;
            // The first kill lands wherever it falls. The second is sure to catch sagas half way.
            if hold_sagas_open {
                it.shop.process(Role::Payment).signal(Signal::SIGSTOP);
                fifty_more("orders to be accepted", || progress.accepted()).await?;
            }
            it.shop.process(Role::Processor).kill();
            it.shop.process(Role::Payment).signal(Signal::SIGCONT);
            while_dead(&it.shop)?;
            it.shop.restart(Role::Processor).await?;
        }
        fifty_more("orders to end", || progress.ended()).await?;
        done.set(true);
        Ok(())
    };
    let (run, ()) = tokio::try_join!(load, kills).unwrap_or_else(|error| panic!("{error:#}"));
    it.accepted = run.accepted;

    // The participants would absorb a repeat, so the books alone can't show that there was none.
    let audit = it.clean_audit().await?;
    let [confirmed, rejected, cancelled] = Ending::ALL.map(|ending| audit.ended(ending));
    for (topic, count) in [
        ("inventory.commands", confirmed + rejected + 2 * cancelled),
        ("payment.commands", confirmed + cancelled),
        ("order.events", confirmed + rejected + cancelled),
    ] {
        let messages = it.topics.messages(topic)?;
        let distinct: BTreeSet<_> =
            messages.iter().map(|message| (&message.saga_id, &message.kind)).collect();
        assert_eq!((messages.len(), distinct.len()), (count, count), "{topic}");
    }
    for order in it.accepted.iter().filter(|it| it.order.should_end == [Ending::Confirmed]) {
        assert_eq!(
            states(&it.saga_in(order, "CONFIRMED").await?),
            ["PENDING", "STOCK_RESERVED", "CONFIRMED"]
        );
    }
    Ok(())
}

async fn fifty_more(what: &str, count: impl Fn() -> usize) -> Result<()> {
    let goal = count() + 50;
    wait_for(what, async || Ok((count() >= goal).then_some(()))).await
}

// The proxy needs a thread of its own, since reading a topic blocks this one.
#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_kill_between_the_kafka_commit_and_the_store_write_loses_and_repeats_nothing() -> Result<()> {
    const ADD_PARTITIONS_TO_TXN: i16 = 24;
    const END_TXN: i16 = 26;
    let (_kafka, proxy) = Kafka::start_with_proxy(&DataFolder::temporary()?, Lifespan::Brief).await?;
    let mut it = Fixture::start_with(|plan| plan.brokers = proxy.address().to_string()).await?;
    let mut orders = Workload::new(1).filter(|order| order.should_end == [Ending::Confirmed]);
    it.place(orders.next().expect("it is endless")).await?;
    it.clean_audit().await?;

    // The processor is idle but for this order, so the next commit is that of its charge.
    let mut beginning = proxy.hold_request(ADD_PARTITIONS_TO_TXN, "payment.commands");
    let order = it.place(orders.next().expect("it is endless")).await?;
    beginning.caught().await?;
    let mut answer = proxy.hold_response(END_TXN, "");
    beginning.release();
    answer.caught().await?;
    it.shop.process(Role::Processor).kill();
    let is_committed = async || Ok(it.topics.kinds_of("payment.commands", &order)?.pop().map(drop));
    wait_for("the charge that the dead processor committed", is_committed).await?;

    it.shop.restart(Role::Processor).await?;
    assert_eq!(it.clean_audit().await?.ended(Ending::Confirmed), 2);
    assert_eq!(states(&it.saga_in(&order, "CONFIRMED").await?), ["PENDING", "STOCK_RESERVED", "CONFIRMED"]);
    for (topic, kind) in [
        ("inventory.commands", "ReserveStock"),
        ("payment.commands", "ChargePayment"),
        ("order.events", "OrderConfirmed"),
    ] {
        assert_eq!(it.topics.kinds_of(topic, &order)?, [kind]);
    }
    Ok(())
}

#[tokio::test]
async fn orders_are_accepted_while_kafka_is_down_and_end_once_it_is_back() -> Result<()> {
    let mut kafka = Kafka::start(&DataFolder::temporary()?).await?;
    let mut it = Fixture::start_with(|plan| plan.brokers = kafka.brokers()).await?;
    let mut workload = Workload::new(1);

    // Once these have ended no transaction is open, which a lone broker could leave hanging as it stops.
    for order in workload.by_ref().take(20) {
        it.place(order).await?;
    }
    it.clean_audit().await?;
    kafka.stop().await?;
    for restart_first in [false, true] {
        if restart_first {
            it.shop.restart(Role::Orders).await?;
        }
        for order in workload.by_ref().take(10) {
            let path = format!("/orders/{}", it.place(order).await?.order_id);
            assert_eq!(it.shop.get(Role::Orders, &path).await?["status"], "PENDING");
        }
    }
    kafka.restart().await?;

    assert_eq!(it.clean_audit().await?.ended(Ending::Confirmed), 36);
    Ok(())
}
