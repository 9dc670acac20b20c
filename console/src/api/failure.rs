//! An answer that says no.

use crate::ErrorBody;
use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};

/// It can pass from a saga's owner to the instance that was asked.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Failure {
    status: u16,
    error: String,
}

impl Failure {
    pub(crate) fn new(status: StatusCode, cause: impl ToString) -> Self {
        Self { status: status.as_u16(), error: cause.to_string() }
    }

    pub(crate) fn bad_request(cause: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, cause)
    }

    pub(crate) fn unavailable(cause: impl ToString) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, cause)
    }

    pub(crate) fn no_such_saga() -> Self {
        Self::new(
            StatusCode::NOT_FOUND,
            "no saga has this id: it has not started yet, or its retention has passed",
        )
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::BAD_GATEWAY);
        (status, Json(ErrorBody { error: self.error })).into_response()
    }
}
