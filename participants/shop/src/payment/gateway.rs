//! The client of the payment gateway. It shares no type with the simulator, as with a real gateway.

use anyhow::ensure;
use reqwest::{Client, StatusCode, Url};
use sagastream_kit::{Error, Result};
use sagastream_proto::shop::Payment;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// After this the outcome is unknown, and the call is made again with the same key.
const CALL_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Gateway {
    client: Client,
    charges: Url,
    refunds: Url,
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase", rename_all_fields = "camelCase")]
pub(super) enum Verdict {
    Charge { charge_id: String },
    Decline,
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
        Ok(Self { client, charges: route("charges")?, refunds: route("refunds")? })
    }

    pub(super) async fn charge(&self, key: &str, payment: &Payment) -> Result<Verdict> {
        self.post(&self.charges, Keyed { key, payment: Some(payment) }).await
    }

    pub(super) async fn refund(&self, key: &str) -> Result<()> {
        self.post::<IgnoredAny>(&self.refunds, Keyed { key, payment: None }).await.map(drop)
    }

    async fn post<T: DeserializeOwned>(&self, url: &Url, request: Keyed<'_>) -> Result<T> {
        let response =
            self.client.post(url.clone()).json(&request).send().await.map_err(Error::unavailable)?;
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
}
