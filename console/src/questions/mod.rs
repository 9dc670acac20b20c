//! What an instance can answer from its own tasks alone, for itself or for another instance. So a query makes one
//! hop at most.

mod one_saga;
mod searches;

pub(crate) use one_saga::{Describe, Follow, Message, Rehearse, Reveal, Told};
pub(crate) use searches::{Count, Covered, Inspect, List, Search, Survey};

use crate::Instance;
use axum::extract::State;
use axum::routing::post;
use axum::{Json, Router};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::time::Duration;

/// Names the application that answers, because an address can pass to another.
pub(crate) const APPLICATION_HEADER: &str = "sagastream-application";

pub(crate) trait Question: Serialize + DeserializeOwned + Send + Sync + 'static {
    const PATH: &str;
    type Answer: Serialize + DeserializeOwned + Send;

    /// The error says why this instance cannot answer now.
    fn answer(&self, processor: &Instance) -> impl Future<Output = Result<Self::Answer, String>> + Send;

    /// How long the answer may be held back on purpose.
    fn patience(&self) -> Duration {
        Duration::ZERO
    }
}

pub(crate) fn router(processor: Instance) -> Router {
    let routes = [
        route::<Describe>,
        route::<Reveal>,
        route::<Rehearse>,
        route::<Follow>,
        route::<Count>,
        route::<List>,
        route::<Survey>,
        route::<Inspect>,
    ];
    routes.into_iter().fold(Router::new(), |router, route| route(router)).with_state(processor)
}

fn route<Q: Question>(router: Router<Instance>) -> Router<Instance> {
    let answer = async |State(processor): State<Instance>, Json(question): Json<Q>| {
        ([(APPLICATION_HEADER, application(&processor))], Json(question.answer(&processor).await))
    };
    router.route(Q::PATH, post(answer))
}

/// The value of [`APPLICATION_HEADER`].
pub(crate) fn application(processor: &Instance) -> String {
    utf8_percent_encode(&processor.application(), NON_ALPHANUMERIC).to_string()
}
