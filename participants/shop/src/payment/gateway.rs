//! The client of the payment gateway. It shares no type with the simulator, as with a real gateway.

use anyhow::ensure;
use reqwest::{Client, RequestBuilder, StatusCode, Url};
use sagastream_kit::{Error, Result};
use sagastream_proto::shop::Payment;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// After this the outcome is unknown, and the key is looked up.
const CALL_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Gateway {
    client: Client,
    charges: Url,
    voids: Url,
    refunds: Url,
}

/// The last thing that the gateway did under a key.
#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase", rename_all_fields = "camelCase")]
pub(super) enum Verdict {
    Charge { charge_id: String },
    Decline,
    Void,
    Refund,
    None,
}

#[derive(Serialize)]
struct Keyed<'a> {
    key: &'a str,
    #[serde(flatten)]
    payment: Option<&'a Payment>,
}

impl Gateway {
    pub(super) fn new(base: &Url) -> anyhow::Result<Self> {
        ensure!(base.scheme() == "http", "--gateway must be a URL such as http://127.0.0.1:8084");
        let route = |name| format!("{}/{name}", base.as_str().trim_end_matches('/')).parse();
        // Card tokens go to the gateway and nowhere else.
        let client = Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
        let client = client.timeout(CALL_TIMEOUT).build()?;
        Ok(Self { client, charges: route("charges")?, voids: route("voids")?, refunds: route("refunds")? })
    }

    pub(super) async fn charge(&self, key: &str, payment: &Payment) -> Result<Verdict> {
        send(self.client.post(self.charges.clone()).json(&Keyed { key, payment: Some(payment) })).await
    }

    pub(super) async fn look_up(&self, key: &str) -> Result<Verdict> {
        let mut url = self.charges.clone();
        url.query_pairs_mut().append_pair("key", key);
        send(self.client.get(url)).await
    }

    pub(super) async fn void(&self, key: &str, payment: &Payment) -> Result<Verdict> {
        send(self.client.post(self.voids.clone()).json(&Keyed { key, payment: Some(payment) })).await
    }

    pub(super) async fn refund(&self, key: &str) -> Result<()> {
        send(self.client.post(self.refunds.clone()).json(&Keyed { key, payment: None })).await.map(drop)
    }
}

async fn send(request: RequestBuilder) -> Result<Verdict> {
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
