//! The client of the payment gateway. It shares no type with the simulator, as with a real gateway.

use crate::http::{self, is_name};
use reqwest::{Client, RequestBuilder, StatusCode, Url};
use sagastream_kit::{Error, Found, Message, Outcome, Result, TRACEPARENT_HEADER};
use sagastream_proto::shop::{Hold, Payment, Receipt};
use serde::{Deserialize, Serialize};
use serde_json::json;

/// Every call is made under its command's step key.
#[derive(Clone)]
pub(super) struct Gateway {
    client: Client,
    base: Url,
}

/// To charge, hold or void.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Request<'a> {
    key: String,
    order_id: i64,
    amount: i64,
    currency: String,
    card: String,
    hold: Option<&'a str>,
}

/// The last thing that the gateway did under a key.
#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase", rename_all_fields = "camelCase")]
enum Verdict {
    Charge { charge_id: String },
    Hold { key: String },
    Decline,
    Void,
    Refund,
    Release,
    None,
}

impl Verdict {
    fn found(self, command: &Message) -> Found {
        match self {
            Self::Charge { charge_id } => {
                Found::Outcome(Outcome::applied_with(command, &Receipt { charge_id }))
            }
            Self::Hold { key } => Found::Outcome(Outcome::applied_with(command, &Hold { key })),
            Self::Decline => Found::Outcome(Outcome::Refused("the card was declined".into())),
            Self::Void | Self::Refund | Self::Release => Found::Barred,
            Self::None => Found::Nothing,
        }
    }
}

impl Gateway {
    pub(super) fn new(base: &Url) -> anyhow::Result<Self> {
        Ok(Self { client: http::client()?, base: base.clone() })
    }

    /// Takes the money from `hold`, if that is given.
    pub(super) async fn charge(&self, command: &Message, hold: Option<&str>) -> Result<Outcome> {
        self.pay("charges", command, hold).await
    }

    pub(super) async fn hold(&self, command: &Message) -> Result<Outcome> {
        self.pay("holds", command, None).await
    }

    pub(super) async fn look_up(&self, command: &Message) -> Result<Found> {
        let mut url = http::under(&self.base, &["charges"]);
        url.query_pairs_mut().append_pair("key", &command.step_key());
        Ok(send(self.client.get(url), command).await?.found(command))
    }

    pub(super) async fn void(&self, command: &Message) -> Result<Found> {
        self.post_payment("voids", command, command.payload()?, None).await
    }

    pub(super) async fn refund(&self, command: &Message) -> Result<()> {
        self.reverse("refunds", command).await
    }

    pub(super) async fn release(&self, command: &Message) -> Result<()> {
        self.reverse("releases", command).await
    }

    async fn pay(&self, route: &str, command: &Message, hold: Option<&str>) -> Result<Outcome> {
        let payment: Payment = command.payload()?;
        if payment.amount < 0 || !is_name(&payment.currency) || !is_name(&payment.card) {
            return Ok(Outcome::Refused(
                "a payment needs a `card`, a `currency` and an `amount` of 0 or more".into(),
            ));
        }
        match self.post_payment(route, command, payment, hold).await? {
            Found::Outcome(outcome) => Ok(outcome),
            Found::Barred => Ok(Outcome::Refused("the payment was cancelled at the gateway".into())),
            Found::Nothing => Err(Error::unavailable("the gateway has no outcome for the payment")),
        }
    }

    async fn post_payment(
        &self,
        route: &str,
        command: &Message,
        payment: Payment,
        hold: Option<&str>,
    ) -> Result<Found> {
        let Payment { order_id, amount, currency, card, .. } = payment;
        let body = Request { key: command.step_key(), order_id, amount, currency, card, hold };
        Ok(send(self.post(route).json(&body), command).await?.found(command))
    }

    async fn reverse(&self, route: &str, command: &Message) -> Result<()> {
        send(self.post(route).json(&json!({ "key": command.step_key() })), command).await.map(drop)
    }

    fn post(&self, route: &str) -> RequestBuilder {
        self.client.post(http::under(&self.base, &[route]))
    }
}

async fn send(mut request: RequestBuilder, command: &Message) -> Result<Verdict> {
    if let Some(trace) = command.trace() {
        request = request.header(TRACEPARENT_HEADER, trace.to_string());
    }
    let response = request.send().await.map_err(Error::unavailable)?;
    let status = response.status();
    let body = response.bytes().await.map_err(Error::unavailable)?;
    let complaint = || format!("the gateway answered {status}: {}", String::from_utf8_lossy(&body));
    match status {
        StatusCode::OK => serde_json::from_slice(&body).map_err(Error::failed),
        // Only these are about this one request.
        StatusCode::BAD_REQUEST | StatusCode::CONFLICT => Err(Error::failed(complaint())),
        _ => Err(Error::unavailable(complaint())),
    }
}
