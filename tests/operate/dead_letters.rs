//! Listing, showing, replaying and discarding dead letters.

use crate::fixture::{Fixture, patient_saga};
use crate::rig::{Api, App, saga_path};
use anyhow::Result;
use rdkafka::Message;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{FutureProducer, FutureRecord};
use reqwest::{Method, StatusCode};
use sagastream_proto::{Encoding, Timestamp};
use sagastream_stack::{PATIENCE, Role};
use sagastream_transport::{
    Attempt, DeadLetter, KafkaSettings, Origin, Topic, encoding_of, ensure_topics, trace_of,
};
use serde_json::{Value, json};
use std::collections::BTreeSet;

/// Writes keys and values to a topic, which it creates if need be, and says where the last went.
pub(crate) async fn produce(
    brokers: &str,
    topic: &str,
    records: impl IntoIterator<Item = (impl AsRef<str>, Vec<u8>)>,
    headers: &[(&str, &str)],
) -> Result<Origin> {
    let kafka = KafkaSettings::new(brokers);
    ensure_topics(&kafka, &[Topic::new(topic)]).await?;
    let producer: FutureProducer = kafka.producer().set("enable.idempotence", "false").create()?;
    let headers = headers
        .iter()
        .fold(OwnedHeaders::new(), |all, &(key, value)| all.insert(Header { key, value: Some(value) }));
    let send = async |(key, value): (String, Vec<u8>)| {
        let record = FutureRecord::to(topic).key(&key).payload(&value).headers(headers.clone());
        producer.send(record, PATIENCE).await.map_err(|(error, _)| error)
    };
    let sending = records.into_iter().map(|(key, value)| send((key.as_ref().into(), value)));
    let last = futures_util::future::try_join_all(sending).await?.pop().expect("a record");
    Ok(Origin { topic: topic.into(), partition: last.partition, offset: last.offset })
}

fn letter(origin: Origin, saga_id: &str, value: &[u8]) -> Vec<u8> {
    let attempts = vec![Attempt::new(Timestamp::now(), "it failed".into())];
    DeadLetter { saga_id: Some(saga_id.into()), ..DeadLetter::new(origin, Encoding::Json, value, attempts) }
        .encode()
}

/// The path of the one open letter, once there is just one.
async fn only_open(api: &Api) -> Result<String> {
    let page = api.until("/dead-letters", |page| page["total"] == 1).await?;
    Ok(format!("/dead-letters/{}", page["deadLetters"][0]["id"].as_str().unwrap()))
}

async fn handle(api: &Api, path: &str, verb: &str) -> Result<(StatusCode, Value)> {
    api.post(&format!("{path}/{verb}"), json!({"author": "lan", "reason": "it is fixed"})).await
}

async fn original(api: &Api, path: &str) -> Result<Vec<u8>> {
    let answer = api.request(Method::GET, &format!("{path}/original")).send().await?.error_for_status()?;
    assert_eq!(answer.headers()["content-type"], "application/octet-stream");
    Ok(answer.bytes().await?.into())
}

#[tokio::test]
async fn a_letter_of_the_processor_is_replayed_or_discarded_once_and_every_instance_knows() -> Result<()> {
    let app = App::start(&patient_saga(&[]), 2, &[]).await?;
    let (brokers, other) = (app.servers.kafka.brokers(), &app.instances[1].api);
    let early = r#"{"messageId": "m", "type": "StockReserved", "sagaId": "early"}"#;
    produce(&brokers, &format!("{}inventory.replies", app.prefix), [("early", early.into())], &[]).await?;
    let path = only_open(&app.api).await?;
    let shown = other.get(&path).await?;
    assert_eq!(
        json!([shown["owner"], shown["sagaId"], shown["status"], shown["text"]]),
        json!([app.name, "early", "open", early])
    );
    app.api.until("/overview", |overview| overview["deadLetters"] == 1).await?;

    app.start_order("early").await?;
    let (status, body) =
        app.api.post(&format!("{path}/replay"), json!({"author": "lan", "reason": " "})).await?;
    assert!(
        status == StatusCode::UNPROCESSABLE_ENTITY && body["error"].as_str().unwrap().contains("`reason`"),
        "{body}"
    );
    assert_eq!(handle(&app.api, &path, "replay").await?.1["status"], "replayed");
    app.api.until(&saga_path("early"), |saga| saga["state"] == "STOCK_RESERVED").await?;
    let (status, body) = handle(other, &path, "discard").await?;
    assert!(
        status == StatusCode::CONFLICT
            && body["error"].as_str().unwrap().starts_with("lan has already replayed")
    );
    assert_eq!(other.get(&path).await?["handled"]["reason"], "it is fixed");

    produce(&brokers, &format!("{}.requests", app.name), [("k", b"\xff<b>".to_vec())], &[]).await?;
    let path = only_open(other).await?;
    assert_eq!(
        (other.get(&path).await?["base64"].as_str(), original(other, &path).await?),
        (Some("/zxiPg=="), b"\xff<b>".into())
    );
    assert_eq!(handle(other, &path, "discard").await?.0, StatusCode::OK);
    for (status, total) in [("open", 0), ("replayed", 1), ("discarded", 1), ("all", 2)] {
        assert_eq!(app.api.get(&format!("/dead-letters?status={status}")).await?["total"], total, "{status}");
    }
    assert_eq!(
        app.topics.records("app.requests")?.len(),
        2,
        "a start and the garbage, which is not sent again"
    );
    assert_eq!(
        handle(other, &format!("/dead-letters/{}:0:99", app.name), "replay").await?.0,
        StatusCode::NOT_FOUND
    );
    Ok(())
}

#[tokio::test]
async fn a_participant_gets_its_letter_again_with_the_same_bytes_key_encoding_and_trace() -> Result<()> {
    let it = Fixture::start().await?;
    let (api, plan) = (Api::new(it.shop.url(Role::Processor))?, it.shop.plan());
    let trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    let topic = format!("{}inventory.commands", plan.prefix);
    let headers = [("content-type", "application/x-protobuf"), ("traceparent", trace)];
    let origin = produce(&plan.brokers, &topic, [("a key", b"\xff\xff".to_vec())], &headers).await?;
    let first = only_open(&api).await?;
    let shown = api.get(&first).await?;
    assert_eq!(
        json!([shown["owner"], shown["origin"]]),
        json!([format!("{}inventory", plan.prefix), origin])
    );

    assert_eq!(handle(&api, &first, "replay").await?.0, StatusCode::OK);
    let second = only_open(&api).await?;
    assert_ne!(first, second, "inventory can read it no better, and makes a new letter");
    let records = it.topics.records("inventory.commands")?;
    let sent: Vec<_> =
        records.iter().map(|it| (it.key(), it.payload(), encoding_of(it), it.partition())).collect();
    assert_eq!(
        sent,
        [(Some(&b"a key"[..]), Some(&b"\xff\xff"[..]), Encoding::Protobuf, origin.partition); 2]
    );
    assert_eq!(trace_of(&records[1]).map(|it| it.to_string()).as_deref(), Some(trace));
    assert_eq!(handle(&api, &second, "discard").await?.1["status"], "discarded");
    assert_eq!(api.get("/dead-letters").await?["total"], 0);
    Ok(())
}

#[tokio::test]
async fn a_cut_letter_is_read_from_its_origin_and_one_that_cannot_be_replayed_says_why() -> Result<()> {
    let app = App::start(&patient_saga(&[]), 1, &[]).await?;
    let (brokers, commands) = (app.servers.kafka.brokers(), format!("{}payment.commands", app.prefix));
    let bury = async |value| {
        produce(&brokers, &format!("{}payment.dlt", app.prefix), [("k", value)], &[]).await?;
        only_open(&app.api).await
    };
    let large = vec![b'x'; 700_000];
    let origin = produce(&brokers, &commands, [("large", large.clone())], &[]).await?;
    let path = bury(letter(origin.clone(), "large", &large)).await?;
    assert_eq!(app.api.get(&path).await?["truncated"], true);
    assert!(original(&app.api, &path).await? == large);
    assert_eq!(handle(&app.api, &path, "replay").await?.0, StatusCode::OK);

    let (gone, foreign) = (
        Origin { offset: 99, ..origin.clone() },
        Origin { topic: format!("{}.operations", app.name), ..origin },
    );
    for (value, why) in [
        (letter(gone.clone(), "large", &large), "only the start of its message"),
        (letter(foreign, "a", b"{}"), "nothing shows that"),
        (b"not JSON".into(), "does not say where it came from"),
    ] {
        let path = bury(value).await?;
        let (status, body) = handle(&app.api, &path, "replay").await?;
        assert!(status == StatusCode::CONFLICT && body["error"].as_str().unwrap().contains(why), "{body}");
        assert_eq!(handle(&app.api, &path, "discard").await?.0, StatusCode::OK);
    }
    let path = bury(letter(gone, "small", b"{}")).await?;
    assert_eq!(handle(&app.api, &path, "replay").await?.0, StatusCode::OK);
    let records = app.topics.records("payment.commands")?;
    let sent: Vec<_> = records.iter().map(|it| (it.key().unwrap(), it.payload().unwrap().len())).collect();
    assert_eq!(sent, [(&b"large"[..], 700_000), (b"large", 700_000), (b"small", 2)]);
    Ok(())
}

#[tokio::test]
async fn a_participants_letter_cannot_publish_an_outcome_or_an_alert_that_it_made_up() -> Result<()> {
    let app = App::start(&patient_saga(&[]), 1, &[]).await?;
    let brokers = app.servers.kafka.brokers();
    let write = async |topic: String| produce(&brokers, &topic, [("a", b"true".to_vec())], &[]).await;
    let outcome = write(format!("{}order.events", app.prefix)).await?;
    let command = write(format!("{}payment.commands", app.prefix)).await?;
    let alert = Origin { topic: format!("{}.alerts", app.name), partition: 0, offset: 0 };
    for (origin, value, answer) in [
        (outcome.clone(), "false", "holds another message"),
        (command, "false", "holds another message"),
        (Origin { offset: 99, ..outcome.clone() }, "false", "nothing shows that"),
        (alert, "false", "nothing shows that"),
        (outcome, "true", "replayed"),
    ] {
        let letters = [("k", letter(origin, "a", value.as_bytes()))];
        produce(&brokers, &format!("{}payment.dlt", app.prefix), letters, &[]).await?;
        let path = only_open(&app.api).await?;
        let (_, body) = handle(&app.api, &path, "replay").await?;
        let said = body.get("status").unwrap_or(&body["error"]);
        assert!(said.as_str().unwrap().contains(answer), "{body}");
        handle(&app.api, &path, "discard").await?;
    }
    let outcomes = app.topics.records("order.events")?;
    assert_eq!(Vec::from_iter(outcomes.iter().map(|it| it.payload())), [Some(&b"true"[..]); 2]);
    Ok(())
}

#[tokio::test]
async fn pages_give_every_letter_once_and_the_newest_first() -> Result<()> {
    const LETTERS: usize = 2_500;
    let app = App::start(&patient_saga(&[]), 1, &[]).await?;
    for owner in ["inventory", "payment"] {
        let origin = Origin { topic: format!("{}{owner}.commands", app.prefix), partition: 0, offset: 0 };
        let ids = (0..LETTERS / 2).map(|number| format!("order-{number}"));
        let letters = ids.map(|id| (id.clone(), letter(origin.clone(), &id, b"{}")));
        produce(&app.servers.kafka.brokers(), &format!("{}{owner}.dlt", app.prefix), letters, &[]).await?;
    }
    app.api.until("/dead-letters", |page| page["total"] == LETTERS && page["partial"] == false).await?;
    let (mut letters, mut cursor) = (Vec::new(), Some(String::new()));
    while let Some(after) = cursor {
        let page = app.api.get(&format!("/dead-letters?limit=999&cursor={after}")).await?;
        letters.extend(page["deadLetters"].as_array().unwrap().clone());
        cursor = page["nextCursor"].as_str().map(Into::into);
    }
    let ids: BTreeSet<_> = letters.iter().map(|letter| letter["id"].as_str()).collect();
    assert_eq!((letters.len(), ids.len()), (LETTERS, LETTERS));
    assert!(letters.is_sorted_by(|a, b| a["at"].as_str() >= b["at"].as_str()));

    assert_eq!(app.api.get("/dead-letters?sagaId=order-7").await?["total"], 2);
    let one = app.api.get(&format!("/dead-letters?sagaId=order-7&owner={}payment", app.prefix)).await?;
    assert_eq!(json!([one["total"], one["deadLetters"][0]["sagaId"]]), json!([1, "order-7"]));
    for query in ["status=lost", "limit=0", "cursor=x", "owner=nobody", "colour=red"] {
        let (status, _) =
            app.api.send(app.api.request(Method::GET, &format!("/dead-letters?{query}"))).await?;
        assert_eq!(status, StatusCode::BAD_REQUEST, "{query}");
    }
    Ok(())
}
