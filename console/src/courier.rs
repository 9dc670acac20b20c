//! Carrying one HTTP request to an instance, and its whole answer back.

use axum::BoxError;
use axum::body::{Body, Bytes};
use axum::http::{Request, Response};
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use std::time::Duration;

const CONNECT_PATIENCE: Duration = Duration::from_secs(5);

/// A client for one scheme, which follows no redirect. The caller limits how long an answer may take.
pub struct Courier(Scheme);

enum Scheme {
    /// reqwest would read the system's certificates even for this, which takes longer than the request.
    Http(Box<legacy::Client<HttpConnector, Body>>),
    Https(reqwest::Client),
}

#[derive(Debug, thiserror::Error)]
pub enum Undelivered {
    /// The request has not left.
    #[error("no connection was made")]
    NoConnection(#[source] BoxError),
    #[error("no whole answer came")]
    NoAnswer(#[source] BoxError),
}

impl Courier {
    /// It uses no proxy.
    pub fn http() -> Self {
        let mut connector = HttpConnector::new();
        connector.set_connect_timeout(Some(CONNECT_PATIENCE));
        connector.set_nodelay(true);
        Self(Scheme::Http(Box::new(legacy::Client::builder(TokioExecutor::new()).build(connector))))
    }

    pub fn https(builder: reqwest::ClientBuilder) -> reqwest::Result<Self> {
        let builder = builder.connect_timeout(CONNECT_PATIENCE).redirect(reqwest::redirect::Policy::none());
        Ok(Self(Scheme::Https(builder.build()?)))
    }

    pub async fn exchange(&self, request: Request<Vec<u8>>) -> Result<Response<Bytes>, Undelivered> {
        let response = match &self.0 {
            Scheme::Http(client) => {
                let sent = client.request(request.map(Body::from)).await;
                sent.map_err(|error| Undelivered::new(error.is_connect(), error))?.map(Body::new)
            }
            Scheme::Https(client) => {
                let sent = async { client.execute(request.try_into()?).await }.await;
                Response::from(sent.map_err(|error| Undelivered::new(error.is_connect(), error))?)
                    .map(Body::new)
            }
        };
        let (head, body) = response.into_parts();
        let body = axum::body::to_bytes(body, usize::MAX).await;
        Ok(Response::from_parts(head, body.map_err(|error| Undelivered::NoAnswer(error.into()))?))
    }
}

impl Undelivered {
    fn new(never_left: bool, cause: impl Into<BoxError>) -> Self {
        if never_left { Self::NoConnection(cause.into()) } else { Self::NoAnswer(cause.into()) }
    }
}
