//! An instance starts only on topics that keep what it commits, and says how to mend the others.

use crate::counter::Counter;
use crate::rig::{Instance, Rig};
use anyhow::{Result, anyhow};
use rdkafka::admin::{AdminClient, AdminOptions, AlterConfig, NewPartitions, ResourceSpecifier};
use rdkafka::client::DefaultClientContext;
use sagastream_processor::{Error, Processor, Settings};
use sagastream_stack::{DataFolder, Kafka, Lifespan, wait_for};
use sagastream_transport::{Catalog, Topic, ensure_topics};
use tempfile::tempdir;

fn admin(rig: &Rig) -> Result<AdminClient<DefaultClientContext>> {
    Ok(rig.kafka.client().create()?)
}

/// Replaces all of a topic's own settings.
async fn configure(rig: &Rig, topic: &str, configs: &[(&str, &str)]) -> Result<()> {
    let change = AlterConfig::new(ResourceSpecifier::Topic(topic));
    let change = configs.iter().fold(change, |change, (key, value)| change.set(key, value));
    let altered = admin(rig)?.alter_configs([&change], &AdminOptions::new()).await?.remove(0);
    altered.map_err(|error| anyhow!("{error:?}"))?;
    let is_shown = async || {
        let shown = Catalog::fetch(&rig.kafka).await?.inspect(&[topic].into()).await?.remove(0).configs;
        Ok(configs.iter().all(|(key, value)| shown[*key] == *value).then_some(()))
    };
    wait_for("the new settings", is_shown).await
}

/// Starts an instance and stops it. Returns the error that refused it, if one did.
async fn refusal(rig: &Rig, change: impl FnOnce(&mut Settings)) -> Result<Option<Error>> {
    let state = tempdir()?;
    let mut settings = rig.settings(state.path());
    change(&mut settings);
    let machine = Counter { inputs: vec![rig.input.clone()], output: format!("{}.out", rig.app) };
    let started: Result<Instance, _> = Processor::start(settings, machine).await;
    Ok(started.err())
}

fn remedy(rig: &Rig, topic: &str, setting: &str) -> String {
    format!(
        "kafka-configs.sh --bootstrap-server {} --alter --entity-type topics --entity-name {topic} \
         --add-config {setting}",
        rig.kafka.brokers()
    )
}

#[tokio::test]
async fn state_topics_that_forget_are_refused_with_the_commands_that_mend_them() -> Result<()> {
    let rig = Rig::new("forgetful").await?;
    let (changelog, definitions) = ("forgetful.changelog", "forgetful.definitions");
    ensure_topics(&rig.kafka, &[Topic { partitions: 1, ..Topic::new(definitions) }]).await?;
    configure(&rig, changelog, &[("cleanup.policy", "compact,delete"), ("delete.retention.ms", "3600000")])
        .await?;
    let error =
        refusal(&rig, |it| it.accept_unsafe_replication = true).await?.expect("a refusal").to_string();
    for (topic, setting) in [
        (changelog, "cleanup.policy=compact"),
        (changelog, "delete.retention.ms=86400000"),
        (definitions, "cleanup.policy=compact"),
    ] {
        assert!(error.contains(&remedy(&rig, topic, setting)), "{error}");
    }

    for topic in [changelog, definitions] {
        configure(&rig, topic, &[("cleanup.policy", "compact"), ("delete.retention.ms", "86400000")]).await?;
    }
    assert!(refusal(&rig, |_| {}).await?.is_none());
    Ok(())
}

#[tokio::test]
async fn partitions_that_were_added_while_all_was_stopped_are_refused() -> Result<()> {
    let rig = Rig::new("regrown").await?;
    assert!(refusal(&rig, |_| {}).await?.is_none());
    let topics = ["regrown.changelog", "regrown.forwarded"];
    admin(&rig)?.create_partitions(&topics.map(|it| NewPartitions::new(it, 6)), &AdminOptions::new()).await?;
    let are_grown =
        async || Ok((ensure_topics(&rig.kafka, &topics.map(Topic::new)).await? == [6, 6]).then_some(()));
    wait_for("the new partitions", are_grown).await?;
    let error = refusal(&rig, |_| {}).await?;
    assert!(matches!(error, Some(Error::PartitionsDiffer { tasks: 4, found: 6, .. })), "{error:?}");
    Ok(())
}

#[tokio::test]
async fn unclean_election_is_refused_unless_it_is_accepted() -> Result<()> {
    let rig = Rig::new("unclean").await?;
    configure(&rig, "unclean.out", &[("unclean.leader.election.enable", "true")]).await?;
    let error = refusal(&rig, |_| {}).await?.expect("a refusal").to_string();
    assert!(error.contains(&remedy(&rig, "unclean.out", "unclean.leader.election.enable=false")), "{error}");
    assert!(refusal(&rig, |it| it.accept_unsafe_replication = true).await?.is_none());
    Ok(())
}

#[tokio::test]
async fn topics_that_others_create_are_listed_at_once_and_never_created() -> Result<()> {
    let rig = Rig::new("guest").await?;
    let error = refusal(&rig, |it| it.create_topics = false).await?.expect("a refusal").to_string();
    assert_eq!(error.matches("--create ").count(), 3, "{error}");
    for needed in [
        "--topic guest.definitions --partitions 1 --replication-factor 1 --config cleanup.policy=compact",
        "--topic guest.handled --partitions 1 --replication-factor 1 --config cleanup.policy=compact",
        "--topic guest.forwarded --partitions 4 ",
    ] {
        assert!(error.contains(needed), "{error}");
    }
    let catalog = Catalog::fetch(&rig.kafka).await?;
    assert_eq!(["guest.definitions", "guest.forwarded"].map(|it| catalog.partitions(it)), [None, None]);

    let configs = &[("cleanup.policy", "compact")];
    let [definitions, handled] = ["guest.definitions", "guest.handled"].map(|name| Topic {
        name: name.into(),
        partitions: 1,
        configs,
    });
    ensure_topics(
        &rig.kafka,
        &[definitions, handled, Topic { partitions: 4, ..Topic::new("guest.forwarded") }],
    )
    .await?;
    assert!(refusal(&rig, |it| it.create_topics = false).await?.is_none());
    Ok(())
}

#[tokio::test]
async fn a_first_start_with_one_of_three_brokers_down_gets_and_demands_full_replication() -> Result<()> {
    let folder = DataFolder::temporary()?;
    let [(first, _), _second, (mut third, _)] = Kafka::start_three(&folder, Lifespan::Brief).await?;
    third.stop().await?;
    let mut rig = Rig::on(&first, "degraded", 4).await?;
    let state = tempdir()?;
    drop(rig.launch(state.path()).await?);
    let topics = ["degraded.changelog", "degraded.forwarded"].into();
    for topic in Catalog::fetch(&rig.kafka).await?.inspect(&topics).await? {
        assert_eq!((topic.replicas, &*topic.configs["min.insync.replicas"]), (3, "2"), "{}", topic.name);
    }

    rig.input = "degraded.lax".into();
    ensure_topics(&rig.kafka, &[Topic { partitions: 1, ..Topic::new(&rig.input) }]).await?;
    configure(&rig, &rig.input, &[("min.insync.replicas", "1")]).await?;
    let error = refusal(&rig, |_| {}).await?.expect("a refusal").to_string();
    assert!(error.contains(&remedy(&rig, &rig.input, "min.insync.replicas=2")), "{error}");
    Ok(())
}
