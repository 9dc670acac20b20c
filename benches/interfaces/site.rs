//! The broker, and an application on it with its instance and its driver.

use anyhow::{Result, anyhow, ensure};
use sagastream_proto::{Envelope, kinds, topics};
use sagastream_rig::{Driver, Input, Instance, Launch, Ledger, Load, Meter, Order, Script, Shape};
use sagastream_stack::{DataFolder, Kafka, Lifespan, wait_for, with_prefix};
use sagastream_transport::KafkaSettings;
use std::cell::Cell;
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

pub(crate) const PROGRAM: &str = env!("CARGO_BIN_EXE_sagastream");

const ORDER: &str = include_str!("../../topology/sagas/order.toml");
pub(crate) const APPROVAL: &str = include_str!("approval.toml");
pub(crate) const UNANSWERED: &str = include_str!("unanswered.toml");

/// A long wait gives up only if not even this many sagas end in [`sagastream_stack::PATIENCE`].
pub(crate) const PROGRESS: u64 = 10_000;

/// Not measured: the pipeline fills.
const RAMP: Duration = Duration::from_secs(1);

const INSTANCE: &str = "instance";

pub(crate) struct Broker {
    pub kafka: Kafka,
    pub folder: DataFolder,
    sites: Cell<u32>,
}

/// How a site differs from the order saga with small JSON payloads.
#[derive(Clone, Copy, Default)]
pub(crate) struct Plan<'a> {
    pub shape: Shape,
    pub more_sagas: &'a [&'a str],
    pub flags: &'a [&'a str],
    /// The participants answer at once, and don't gather their replies.
    pub is_prompt: bool,
}

/// An application with topics of its own.
pub(crate) struct Site {
    pub app: String,
    pub driver: Driver,
    pub instance: Instance,
    pub state_folder: PathBuf,
    files: Vec<String>,
}

#[derive(Clone, Copy)]
pub(crate) struct Pace {
    pub sagas_a_second: f64,
    pub cpu_micros_a_saga: f64,
}

impl Broker {
    pub(crate) async fn start() -> Result<Self> {
        let folder = DataFolder::temporary()?;
        Ok(Self { kafka: Kafka::start_for(&folder, Lifespan::Long).await?, folder, sites: Cell::new(0) })
    }

    /// Large transactions and small ones use different code.
    pub(crate) async fn warm(&self, span: Duration, in_flight: u64) -> Result<()> {
        let mut site = self.site(Plan { is_prompt: true, ..Plan::default() }).await?;
        for in_flight in [in_flight, 10] {
            site.driver.play().load = Load::InFlight(in_flight);
            site.run_for(span / 2).await?;
        }
        site.drain().await
    }

    pub(crate) async fn site(&self, plan: Plan<'_>) -> Result<Site> {
        let app = format!("app{}", self.sites.replace(self.sites.get() + 1));
        let mut script = Script { prefix: format!("{app}-"), shape: plan.shape, ..Script::new(&app) };
        if plan.is_prompt {
            script.linger = Duration::ZERO;
        }
        let mut files = Vec::new();
        for saga in [&[ORDER], plan.more_sagas].concat() {
            let path = self.folder.path().join(format!("{app}-{}.toml", files.len()));
            fs::write(&path, with_prefix(saga, &script.prefix)?)?;
            files.push(path.display().to_string());
        }
        let driver = Driver::start(&KafkaSettings::new(self.kafka.brokers()), script).await?;
        let instance = self.instance(&app, &files, plan.flags, &app).await?;
        Ok(Site { state_folder: self.folder.subfolder(&app)?, app, driver, instance, files })
    }

    pub(crate) async fn second_instance(&self, site: &Site) -> Result<Instance> {
        self.instance(&site.app, &site.files, &[], &format!("{}-second", site.app)).await
    }

    async fn instance(&self, app: &str, files: &[String], flags: &[&str], name: &str) -> Result<Instance> {
        let sagas: Vec<&str> = files.iter().map(String::as_str).collect();
        let launch = Launch { program: PROGRAM, app, sagas: &sagas, flags };
        let mut instance = Instance::spawn(&self.folder, launch, name, &self.kafka.brokers())?;
        instance.wait_until_ready().await?;
        Ok(instance)
    }
}

impl Site {
    pub(crate) fn ended(&self) -> u64 {
        self.driver.play().ledger.ended()
    }

    /// One that has ended, at random. No saga may be under way.
    pub(crate) fn any_order(&self) -> (String, &'static str) {
        let order = Order(fastrand::u64(..self.ended()));
        (order.saga_id(), self.driver.play().ledger.final_state(order).expect("the site is drained"))
    }

    /// Starts a saga of one of the other definitions, and gives its id.
    pub(crate) fn start_other(&self, saga: &str, order: Order) -> Result<String> {
        let id = format!("{}-{saga}", order.saga_id());
        let start = Envelope {
            message_id: order.message_id(0).into(),
            kind: kinds::START_SAGA.into(),
            saga_id: id.as_str().into(),
            saga: Some(saga.into()),
            payload: format!(r#"{{"order":{}}}"#, order.order_part()).into_bytes().into(),
            ..Envelope::default()
        };
        self.driver.send(&Input::new(topics::requests(&self.app), start))?;
        Ok(id)
    }

    /// Keeps this many sagas under way for `span`, and then lets them end.
    pub(crate) async fn saturate(&mut self, in_flight: u64, span: Duration) -> Result<Pace> {
        self.driver.play().load = Load::InFlight(in_flight);
        self.run_for(RAMP).await?;
        let pace = self.pace_of(async |site| site.run_for(span).await).await?;
        self.drain().await.map(|()| pace)
    }

    /// Of the sagas that end during `work`.
    pub(crate) async fn pace_of(&mut self, work: impl AsyncFnOnce(&mut Self) -> Result<()>) -> Result<Pace> {
        let (ended, cpu_seconds, took) = {
            let (before, began) = (self.ended(), Instant::now());
            let cpu_seconds = self.cpu_seconds_of(work).await?;
            ((self.ended() - before) as f64, cpu_seconds, began.elapsed())
        };
        ensure!(ended > 0.0, "no saga ended in {took:.1?}");
        Ok(Pace { sagas_a_second: ended / took.as_secs_f64(), cpu_micros_a_saga: cpu_seconds * 1e6 / ended })
    }

    pub(crate) async fn cpu_seconds_of(
        &mut self,
        work: impl AsyncFnOnce(&mut Self) -> Result<()>,
    ) -> Result<f64> {
        Ok(self.meter()?.during(work(self)).await?.1[INSTANCE])
    }

    pub(crate) fn peak_megabytes(&self) -> Result<f64> {
        Ok(self.meter()?.megabytes()?[INSTANCE])
    }

    fn meter(&self) -> Result<Meter> {
        let mut meter = Meter::default();
        meter.watch(INSTANCE, &self.instance.process).map(|()| meter)
    }

    pub(crate) async fn run_for(&mut self, span: Duration) -> Result<()> {
        tokio::time::sleep(span).await;
        self.check()
    }

    /// Waits until this many sagas have ended in all.
    pub(crate) async fn reach(&mut self, sagas: u64) -> Result<()> {
        while self.ended() < sagas {
            let next = sagas.min(self.ended() + PROGRESS);
            self.until_ledger("more sagas to end", |ledger| ledger.ended() >= next).await?;
        }
        Ok(())
    }

    /// Adds orders until at least this many have ended, and leaves none under way.
    pub(crate) async fn fill(&mut self, sagas: u64, in_flight: u64) -> Result<()> {
        self.driver.play().load = Load::InFlight(in_flight);
        self.reach(sagas).await?;
        self.drain().await
    }

    /// Starts no more sagas, and waits until every one has ended. Fails if any was cut short by a timeout.
    pub(crate) async fn drain(&mut self) -> Result<()> {
        self.driver.play().load = Load::Off;
        self.until_ledger("every saga to end", |ledger| ledger.in_flight() == 0).await?;
        let cancelled = self.driver.play().ledger.window.cancelled;
        ensure!(cancelled == 0, "{cancelled} orders were cancelled by a timeout");
        Ok(())
    }

    /// Waits until the API's `total` at this path is `count`.
    pub(crate) async fn until_total(&mut self, path: &str, count: u64) -> Result<()> {
        let is_there =
            async |site: &Self| Ok((site.instance.api(path).await?["total"] == count).then_some(()));
        self.until(&format!("{path} to total {count}"), is_there).await
    }

    async fn until_ledger(&mut self, what: &str, holds: impl Fn(&Ledger) -> bool) -> Result<()> {
        self.until(what, async |site| Ok(holds(&site.driver.play().ledger).then_some(()))).await
    }

    /// As [`wait_for`], but fails as soon as the instance dies or an output is wrong.
    pub(crate) async fn until<T>(
        &mut self,
        what: &str,
        probe: impl AsyncFn(&Self) -> Result<Option<T>>,
    ) -> Result<T> {
        let waited = wait_for(what, async || {
            self.check()?;
            probe(self).await
        });
        waited.await.map_err(|error| anyhow!("{error:#}\n{}", self.instance.process.log_tail()))
    }

    fn check(&mut self) -> Result<()> {
        self.driver.check()?;
        self.instance.process.check()
    }
}
