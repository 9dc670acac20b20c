//! Putting a service together, running it and stopping it.

use crate::calls::Calls;
use crate::commands::Commands;
use crate::events::Events;
use crate::inbox::{Inbox, STOP_GRACE};
use crate::outbox::check_topic;
use crate::relay::Relay;
use crate::step::{Handler, MAX_SAVEPOINTS, Route, Singly};
use crate::{BatchStep, Database, Error, EventHandler, Metrics, OutsideStep, Result, Step, panics, purge};
use futures_util::future::BoxFuture;
use sagastream_proto::protocol::PURGE_HORIZON;
use sagastream_proto::topics;
use sagastream_transport::KafkaSettings;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

/// One instance of a participant: its steps, its event handlers and its outbox's relay.
///
/// Instances with the same name and database share the work.
pub struct Service {
    name: String,
    kafka: KafkaSettings,
    database: Database,
    routes: Vec<Route>,
    /// The inbox of commands, once there is a step.
    commands: Option<Inbox>,
    event_consumers: Vec<BoxFuture<'static, Result<()>>>,
    topics_written: BTreeSet<String>,
    horizon: Duration,
    debezium_slot: Option<String>,
    readiness: Readiness,
    metrics: Metrics,
    stopping: CancellationToken,
}

/// Tells whether a service's consumers have all joined their groups.
#[derive(Clone, Default)]
pub struct Readiness(Vec<CancellationToken>);

impl Readiness {
    pub fn is_ready(&self) -> bool {
        self.0.iter().all(CancellationToken::is_cancelled)
    }
}

impl Service {
    /// `name` is the participant's, as in `<name>.commands`, `<name>.replies` and `<name>.dlt`.
    pub fn new(name: &str, kafka: KafkaSettings, database: Database) -> Self {
        Self {
            name: name.to_owned(),
            kafka,
            database,
            routes: Vec::new(),
            commands: None,
            event_consumers: Vec::new(),
            topics_written: BTreeSet::from([topics::dead_letters(name)]),
            horizon: PURGE_HORIZON,
            debezium_slot: None,
            readiness: Readiness::default(),
            metrics: Metrics::new(name),
            stopping: CancellationToken::new(),
        }
    }

    pub fn step<S: Step>(self, step: S) -> Self {
        let (types, handler) = (step.types(), Handler::Local(Arc::new(Singly(step))));
        self.route(Route { types, max_batch: MAX_SAVEPOINTS, handler })
    }

    pub fn batch_step<S: BatchStep>(self, step: S) -> Self {
        self.route(Route {
            types: step.types(),
            max_batch: S::MAX_BATCH.max(1),
            handler: Handler::Local(Arc::new(step)),
        })
    }

    pub fn outside_step<S: OutsideStep>(self, step: S) -> Self {
        self.route(Route {
            types: step.types(),
            max_batch: usize::MAX,
            handler: Handler::Outside(Arc::new(step)),
        })
    }

    /// Adds the one handler of `topic`.
    pub fn events(mut self, topic: &str, handler: impl EventHandler) -> Self {
        let events = Events { database: self.database.clone(), topic: topic.to_owned(), handler };
        let inbox = self.inbox(topic.to_owned());
        self.event_consumers.push(Box::pin(inbox.run(events, self.stopping.clone())));
        self
    }

    /// Has the application's topic created at the start, instead of when its first saga is relayed.
    pub fn starts_sagas_of(mut self, app: &str) -> Self {
        self.topics_written.insert(topics::requests(app));
        self
    }

    /// How long steps and seen events are remembered: 30 days by default, and from a second to ten years.
    ///
    /// An older step is answered `Expired`, so it can't be undone, and an older event that comes again is
    /// handled again. Keep it above the `retention` of every saga, and that of every topic of events.
    pub fn purge_horizon(self, horizon: Duration) -> Self {
        Self { horizon, ..self }
    }

    /// Leaves publishing the outbox to Debezium, which reads it through the replication slot `slot`. Rows
    /// are deleted while that slot is being read, and otherwise wait. Every instance must be told.
    pub fn relayed_by_debezium(self, slot: &str) -> Self {
        Self { debezium_slot: Some(slot.to_owned()), ..self }
    }

    /// Covers the steps and event handlers that have been added.
    pub fn readiness(&self) -> Readiness {
        self.readiness.clone()
    }

    /// They are kept up to date while the service runs.
    pub fn metrics(&self) -> Metrics {
        self.metrics.clone()
    }

    /// Works until `stop` is cancelled, and then gives the work under way a few seconds to finish.
    /// An outage of Kafka or Postgres is waited out, and is no error. Input that expired from Kafka
    /// unread is one.
    pub async fn run(self, stop: CancellationToken) -> Result<()> {
        self.topics_written.iter().try_for_each(|topic| check_topic(topic))?;
        if !(purge::SHORTEST_HORIZON..=purge::LONGEST_HORIZON).contains(&self.horizon) {
            return Err(Error::failed("the purge horizon must be from a second to ten years"));
        }
        panics::keep_backtraces();
        let Self { name, database, metrics, routes, horizon, stopping, .. } = self;
        let (finish_relay, abandon_calls) = (CancellationToken::new(), CancellationToken::new());
        let _abandon_on_return = abandon_calls.clone().drop_guard();

        // Dropping a set ends its tasks.
        let (mut consumers, mut relay, mut background) = (JoinSet::new(), JoinSet::new(), JoinSet::new());
        let outbox = Relay::new(self.kafka, database.clone(), self.topics_written, self.debezium_slot);
        relay.spawn(outbox.run(finish_relay.clone()));
        background.spawn(purge::run(database.clone(), horizon));
        background.spawn(metrics.clone().sample_outbox(database.clone()));
        let (calls, ended) =
            Calls::new(name.clone(), database.clone(), metrics.clone(), routes.clone(), abandon_calls);
        if routes.iter().any(|route| matches!(route.handler, Handler::Outside(_))) {
            background.spawn(Arc::clone(&calls).record_outcomes(ended));
            // A service that is stopping begins no call that it need not.
            let sweep = stopping.clone().run_until_cancelled_owned(Arc::clone(&calls).sweep(horizon));
            background.spawn(async { sweep.await.unwrap_or_default() });
        }
        if let Some(inbox) = self.commands {
            let replies_topic = topics::replies(&name);
            let commands =
                Commands { database, metrics, horizon, replies_topic, routes, calls: Arc::clone(&calls) };
            consumers.spawn(inbox.run(commands, stopping.clone()));
        }
        for consumer in self.event_consumers {
            consumers.spawn(consumer);
        }

        let result = tokio::select! {
            () = stop.cancelled() => Ok(()),
            Some(ended) = consumers.join_next() => ended.map_err(Error::failed).flatten(),
            Some(Err(panic)) = relay.join_next() => Err(Error::failed(panic)),
            Some(Err(panic)) = background.join_next() => Err(Error::failed(panic)),
        };
        stopping.cancel();
        while consumers.join_next().await.is_some() {}
        let _ = timeout(STOP_GRACE, calls.idle()).await;
        finish_relay.cancel();
        let _ = timeout(STOP_GRACE, relay.join_next()).await;
        result
    }

    fn route(mut self, route: Route) -> Self {
        if self.commands.is_none() {
            self.commands = Some(self.inbox(topics::commands(&self.name)));
            self.topics_written.insert(topics::replies(&self.name));
        }
        self.routes.push(route);
        self
    }

    fn inbox(&mut self, topic: String) -> Inbox {
        let joined = CancellationToken::new();
        self.readiness.0.push(joined.clone());
        Inbox {
            service: self.name.clone(),
            topic,
            kafka: self.kafka.clone(),
            database: self.database.clone(),
            metrics: self.metrics.clone(),
            joined,
        }
    }
}
