//! What a webhook is told.

use crate::dead_letters::produce;
use crate::fixture::patient_saga;
use crate::outage::Outage;
use crate::rig::{App, impatient_saga, saga_path};
use anyhow::Result;
use axum::http::{StatusCode, header};
use axum::routing::{any, post};
use axum::{Json, Router};
use sagastream_stack::{Role, wait_for};
use serde_json::{Value, json};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

const SECRET: &str = "T0-s3cr3t";
const RETRY_AFTER: Duration = Duration::from_secs(3);

struct Post {
    at: Instant,
    status: StatusCode,
    body: Value,
}

struct Seen {
    answer: StatusCode,
    posts: Vec<Post>,
    was_redirected: bool,
}

struct Hook {
    url: String,
    seen: Arc<Mutex<Seen>>,
}

impl Hook {
    async fn start(answer: StatusCode) -> Result<Self> {
        let seen = Arc::new(Mutex::new(Seen { answer, posts: Vec::new(), was_redirected: false }));
        let (for_posts, for_strays) = (Arc::clone(&seen), Arc::clone(&seen));
        let take = async move |Json(body): Json<Value>| {
            let mut seen = for_posts.lock().unwrap();
            let status = seen.answer;
            seen.posts.push(Post { at: Instant::now(), status, body });
            (
                status,
                [
                    (header::RETRY_AFTER, RETRY_AFTER.as_secs().to_string()),
                    (header::LOCATION, "/moved".into()),
                ],
            )
        };
        let stray = async move || for_strays.lock().unwrap().was_redirected = true;
        let routes = Router::new().route(&format!("/{SECRET}"), post(take)).route("/moved", any(stray));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}/{SECRET}", listener.local_addr()?);
        tokio::spawn(async { axum::serve(listener, routes).await });
        Ok(Self { url, seen })
    }

    fn answer(&self, status: StatusCode) {
        self.seen.lock().unwrap().answer = status;
    }

    /// Waits until it has answered so many posts with `status`, and gives all of those.
    async fn posts(&self, status: StatusCode, count: usize) -> Result<Vec<(Instant, Value)>> {
        let probe = async || {
            let seen = self.seen.lock().unwrap();
            let posts = seen.posts.iter().filter(|post| post.status == status);
            Ok(Some(Vec::from_iter(posts.map(|post| (post.at, post.body.clone()))))
                .filter(|it| it.len() >= count))
        };
        wait_for(&format!("{count} posts answered with {status}"), probe).await
    }
}

#[tokio::test]
async fn parked_orders_are_one_alert_despite_a_kill_before_it_was_sent_and_it_is_not_sent_again() -> Result<()>
{
    const ORDERS: usize = 60;
    let hook = Hook::start(StatusCode::SERVICE_UNAVAILABLE).await?;
    let with_hook = |_, command: &mut std::process::Command| {
        command.env("SAGASTREAM_ALERT_WEBHOOK", &hook.url);
    };
    let Outage { mut it, api, payment } = Outage::start(impatient_saga(), ORDERS, with_hook).await?;
    api.until("/counts?status=parked", |counts| counts["total"] == ORDERS).await?;
    let commands = it.topics.messages("payment.commands")?;
    let note = format!("{payment} has no live consumer and a lag of {}.", commands.len());
    api.until(&saga_path(&it.accepted[0].saga_id), |saga| saga["participants"][0]["note"] == *note).await?;

    it.shop.process(Role::Processor).kill();
    hook.answer(StatusCode::OK);
    it.shop.restart(Role::Processor).await?;
    let (_, body) = hook.posts(StatusCode::OK, 1).await?.remove(0);
    let [group] = &body["groups"].as_array().unwrap()[..] else { panic!("not one group: {body}") };
    let facts = ["kind", "saga", "step", "participant", "cause", "count"].map(|name| &group[name]);
    assert_eq!(json!(facts), json!(["parked", "order", "charge", payment, "silence", ORDERS]));
    assert_eq!(group["examples"].as_array().unwrap().len(), 3);

    let (example, text) = (&group["examples"][0], body["text"].as_str().unwrap());
    let id = example["sagaId"].as_str().unwrap();
    let sent = commands.iter().filter(|command| command.saga_id == id);
    let sent: Vec<_> = sent.map(|command| json!({"at": command.occurred_at, "what": command.kind})).collect();
    assert_eq!(example["attempts"], json!(sent));
    assert!(example["error"].as_str().unwrap().contains("has not settled QueryPayment"), "{example}");
    let payloads = api.text(example["payloadUrl"].as_str().unwrap().strip_prefix(&api.url).unwrap()).await?;
    assert!(payloads.contains("395000"), "{payloads}");
    assert!(text.contains("|60 order sagas parked>* at `charge`") && text.contains(id), "{text}");

    // What comes after another kill shows where the new process took up the work.
    let stored = async || Ok(it.topics.records("order-saga.handled")?.pop());
    wait_for("the alerts' place to be stored", stored).await?;
    it.shop.restart(Role::Processor).await?;
    produce(
        &it.shop.plan().brokers,
        &format!("{}.requests", it.shop.plan().app()),
        [("x", b"?".to_vec())],
        &[],
    )
    .await?;
    let posts = hook.posts(StatusCode::OK, 2).await?;
    assert_eq!((&posts[1].1["total"], &posts[1].1["groups"][0]["kind"]), (&json!(1), &json!("dead_letter")));
    Ok(())
}

#[tokio::test]
async fn an_alert_waits_out_a_failing_webhook_and_its_instance_and_quotes_what_others_wrote() -> Result<()> {
    let hook = Hook::start(StatusCode::TEMPORARY_REDIRECT).await?;
    let mut app = App::start(&patient_saga(&[]), 2, &["--alert-webhook", &hook.url]).await?;
    let id = "<!channel> `&`/x";
    app.start_order(id).await?;
    let late = json!({"messageId": "m", "type": "PaymentCaptured", "sagaId": id}).to_string().into_bytes();
    produce(&app.servers.kafka.brokers(), &format!("{}payment.replies", app.prefix), [(id, late)], &[])
        .await?;

    let refused = hook.posts(StatusCode::TEMPORARY_REDIRECT, 3).await?;
    assert!(
        refused.windows(2).all(|pair| pair[1].0 - pair[0].0 >= RETRY_AFTER),
        "two send, or one is too eager"
    );
    assert!(!hook.seen.lock().unwrap().was_redirected);
    let log = |index: usize| std::fs::read_to_string(app.instances[index].process.log_path());
    let logs = [log(0)?, log(1)?];
    let sender = logs.iter().position(|log| log.contains("redirects are not followed")).expect("a warning");
    assert!(!logs.concat().contains(SECRET));

    app.instances[sender].process.stop().await?;
    let log = std::fs::read_to_string(app.instances[sender].process.log_path())?;
    assert_eq!(
        log.lines().filter(|line| line.contains("webhook failed") && !line.contains("held_back")).count(),
        2
    );
    hook.answer(StatusCode::OK);
    let (_, body) = hook.posts(StatusCode::OK, 1).await?.remove(0);
    let (group, text) = (&body["groups"][0], body["text"].as_str().unwrap());
    assert_eq!(
        json!([body["total"], group["kind"], group["step"], group["examples"][0]["sagaId"]]),
        json!([1, "incident", "charge", id])
    );
    assert!(text.contains("`&lt;!channel&gt; '&amp;'/x`") && !text.contains("<!"), "{text}");
    Ok(())
}
