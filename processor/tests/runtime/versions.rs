//! Instances of one application with different definitions.

use crate::rig::{Rig, message};
use anyhow::Result;
use sagastream_processor::{Error, Processor, Sagas};
use sagastream_stack::wait_for;
use sagastream_topology::{Definition, Machine};
use std::path::Path;
use tempfile::tempdir;

const ORDER: &str = include_str!("../../../topology/sagas/order.toml");

/// Runs `file` with time to spare, and with its outcomes where the rig reads.
async fn run(rig: &Rig, file: &str, state_dir: &Path) -> Result<Processor<Sagas>> {
    let file = file.replace("order.events", &format!("{}.out", rig.app)).replace("0s\"", "0m\"");
    let machine = Machine::new(&rig.app, vec![Definition::from_toml("order.toml", &file)?])?;
    Ok(Processor::start(rig.settings(state_dir), Sagas::new(&rig.app, machine)).await?)
}

async fn reaches(instance: &Processor<Sagas>, id: &'static str, state: &str) -> Result<()> {
    wait_for(state, async || {
        let found = instance.read(id, |sagas, saga| sagas.describe(id, saga?).state).await;
        Ok((found.ok().flatten().as_deref() == Some(state)).then_some(()))
    })
    .await
}

#[tokio::test]
async fn a_saga_finishes_on_its_own_version_on_an_instance_that_never_had_the_file() -> Result<()> {
    let (mut rig, first, second) = (Rig::new("pinned").await?, tempdir()?, tempdir()?);
    let stays = run(&rig, ORDER, first.path()).await?;
    wait_for("the first instance", async || Ok(stays.is_ready().then_some(()))).await?;
    let other = ORDER
        .replace(r#"participant = "payment""#, r#"participant = "bank""#)
        .replace("STOCK_RESERVED", "AT_THE_BANK")
        .replace("OrderConfirmed", "OrderPaid");
    let visits = run(&rig, &other, second.path()).await?;
    let id = wait_for("a task to move", async || {
        for id in ["a", "b", "c", "d", "e", "f", "g", "h"] {
            if visits.read(id, |_, _| ()).await.is_ok() {
                return Ok(Some(id));
            }
        }
        Ok(None)
    })
    .await?;

    let start = r#"{"saga":"order","payload":{"order":1,"stock":1,"payment":1},"#;
    rig.input = "pinned.requests".into();
    rig.send_raw(None, id, message(id, "StartSaga").replacen('{', start, 1).as_bytes());
    reaches(&visits, id, "PENDING").await?;
    visits.stop()?;

    rig.input = "inventory.replies".into();
    rig.send(id, "StockReserved");
    reaches(&stays, id, "AT_THE_BANK").await?;
    rig.input = "bank.replies".into();
    rig.send(id, "PaymentCaptured");
    rig.hear(1).await?;
    assert_eq!(rig.said[id], ["OrderPaid"]);
    Ok(())
}

#[tokio::test]
async fn a_definition_with_a_topic_that_kafka_refuses_is_not_stored() -> Result<()> {
    let (mut rig, state) = (Rig::new("refused").await?, tempdir()?);
    // To Kafka this name collides with `refused.in`.
    let input = std::mem::replace(&mut rig.input, "refused_in".into());
    let refusal = rig.launch(state.path()).await.err().expect("the topic is refused");
    assert!(matches!(refusal.downcast_ref(), Some(Error::Topics(_))), "{refusal}");

    rig.input = input;
    let _instance = rig.start(state.path()).await?;
    rig.send("a", "Add");
    rig.hear(1).await
}
