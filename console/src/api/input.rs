//! Reading a request's body and its query parameters.

use super::failure::Failure;
use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Query, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use serde::de::DeserializeOwned;

/// A JSON object, which may follow a byte order mark. An empty body is an empty object.
pub(crate) struct Body<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Body<T> {
    type Rejection = Failure;

    async fn from_request(request: Request, state: &S) -> Result<Self, Failure> {
        let bytes = Bytes::from_request(request, state).await;
        let bytes = bytes.map_err(|unread| match unread.status() {
            StatusCode::PAYLOAD_TOO_LARGE => too_large(),
            status => Failure::new(status, unread.body_text()),
        })?;
        let text = std::str::from_utf8(&bytes)
            .map_err(|error| Failure::bad_request(format!("the body must be JSON in UTF-8: {error}")))?;
        let text =
            Some(text.trim_start_matches('\u{feff}')).filter(|text| !text.trim().is_empty()).unwrap_or("{}");
        if !text.trim_start().starts_with('{') {
            return Err(Failure::bad_request("the body must be a JSON object"));
        }
        serde_json::from_str(text).map(Self).map_err(|error| {
            if error.is_data() {
                Failure::new(
                    StatusCode::UNPROCESSABLE_ENTITY,
                    format!("the body does not fit this route: {error}"),
                )
            } else {
                Failure::bad_request(format!("the body is not JSON: {error}"))
            }
        })
    }
}

pub(crate) fn too_large() -> Failure {
    let limit = sagastream_topology::MAX_PAYLOAD_BYTES;
    Failure::new(
        StatusCode::PAYLOAD_TOO_LARGE,
        format!(
            "the request is too large: a payload may have {limit} bytes. \
             Store large data elsewhere and send a reference to it"
        ),
    )
}

/// The query parameters that have not been taken yet.
pub(crate) struct Parameters(Vec<(String, String)>);

impl<S: Send + Sync> FromRequestParts<S> for Parameters {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Failure> {
        let Query(pairs) = Query::try_from_uri(&parts.uri).map_err(Failure::bad_request)?;
        Ok(Self(pairs))
    }
}

impl Parameters {
    /// Its last value, which is empty if it is not given.
    pub(crate) fn take(&mut self, name: &str) -> String {
        let values = self.0.extract_if(.., |(given, _)| given == name);
        values.last().map(|(_, value)| value.trim().to_owned()).unwrap_or_default()
    }

    pub(crate) fn rest(self) -> Vec<(String, String)> {
        self.0
    }

    pub(crate) fn finish(self) -> Result<(), Failure> {
        self.0.first().map_or(Ok(()), |(name, _)| {
            Err(Failure::bad_request(format!("{name:?} is not a query parameter of this route")))
        })
    }
}

/// Refuses a request that has query parameters.
pub(crate) struct NoParameters;

impl<S: Send + Sync> FromRequestParts<S> for NoParameters {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Failure> {
        Parameters::from_request_parts(parts, state).await?.finish().map(|()| Self)
    }
}
