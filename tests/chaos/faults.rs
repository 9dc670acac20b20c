//! Carrying a schedule out. Each fault heals itself, and ends once its target has recovered.

use crate::schedule::{Blow, Fault, Kind, Line};
use crate::system::{Program, System, stop_cleanly};
use anyhow::{Context, Result};
use futures_util::future::{select_all, try_join_all};
use nix::sys::signal::Signal;
use sagastream_stack::{Hold, Process, Proxy, wait_for};
use std::time::Duration;
use tokio::time::{Instant, sleep, sleep_until, timeout};

const HEARTBEAT_API_KEY: i16 = 12;

/// A member that sends no heartbeat for this long is down or rebalancing.
const HEARTBEAT_PATIENCE: Duration = Duration::from_secs(2);
const SESSION: Duration = Duration::from_secs(6);

/// In each direction.
const DELAYS_MS: [u64; 3] = [10, 40, 150];

pub(crate) struct Injector<'a> {
    pub(crate) system: &'a System,
    /// Is told of each fault as it strikes.
    pub(crate) report: &'a dyn Fn(&str),
}

impl Injector<'_> {
    pub(crate) async fn follow(&self, schedule: &[Fault], began: Instant) -> Result<()> {
        let in_time = async |fault: &Fault| {
            sleep_until(began + fault.at).await;
            self.strike(fault).await.with_context(|| format!("during {fault:?}"))
        };
        try_join_all(schedule.iter().map(in_time)).await.map(drop)
    }

    async fn strike(&self, fault: &Fault) -> Result<()> {
        let System { processors, services, .. } = self.system;
        let (processor, broker) = (&processors[fault.pick % processors.len()], fault.pick % 3);
        match fault.kind {
            Kind::Processor(blow) => self.hit_program(&processor.program, blow, fault, async || Ok(())).await,
            Kind::Wipe => {
                let wipe = async || {
                    (self.report)(&format!("delete the state folder of {}", processor.program.name));
                    Ok(std::fs::remove_dir_all(&processor.state_dir)?)
                };
                self.hit_program(&processor.program, Blow::Kill, fault, wipe).await
            }
            Kind::Service(blow) => {
                // A service refuses to start without its database.
                let database_is_up = async || Ok(self.system.postgres.lock().await);
                self.hit_program(&services[fault.pick % services.len()], blow, fault, database_is_up).await
            }
            Kind::Zombie => self.make_zombie(fault).await,
            Kind::Broker(blow) => self.hit_broker(broker, blow, fault).await,
            Kind::Postgres(blow) => self.hit_postgres(blow, fault).await,
            Kind::BrokerLine(line) => {
                let _brokers = self.system.brokers.lock().await;
                self.disturb(&self.system.broker_proxies[broker], &broker_name(broker), line, fault).await;
                Ok(())
            }
            Kind::PostgresLine(line) => {
                let _postgres = self.system.postgres.lock().await;
                self.disturb(&self.system.postgres_proxy, "postgres", line, fault).await;
                Ok(())
            }
        }
    }

    /// What `before_start` gives is kept until the program is ready.
    async fn hit_program<T>(
        &self,
        program: &Program,
        blow: Blow,
        fault: &Fault,
        before_start: impl AsyncFnOnce() -> Result<T>,
    ) -> Result<()> {
        let mut process = program.process.lock().await;
        self.announce(&mut process, &program.name, blow, fault)?;
        match blow {
            Blow::Freeze => {
                freeze(&mut process, fault.lasts).await;
                return self.system.wait_until_ready(program, &mut process).await;
            }
            Blow::Kill => process.kill(),
            Blow::Restart => stop_cleanly(&mut process).await?,
        }
        sleep(fault.lasts).await;
        let _kept = before_start().await?;
        process.respawn()?;
        self.system.wait_until_ready(program, &mut process).await
    }

    async fn hit_broker(&self, index: usize, blow: Blow, fault: &Fault) -> Result<()> {
        let (broker, name) = (&mut self.system.brokers.lock().await[index], broker_name(index));
        self.announce(broker.process(), &name, blow, fault)?;
        match blow {
            Blow::Freeze => freeze(broker.process(), fault.lasts).await,
            Blow::Kill => broker.kill(),
            Blow::Restart => broker.stop().await?,
        }
        if broker.process().id().is_none() {
            sleep(fault.lasts).await;
            broker.restart().await?;
        }
        self.system.cluster.wait_until_in_sync(index).await?;
        (self.report)(&format!("({name} is in sync)"));
        Ok(())
    }

    async fn hit_postgres(&self, blow: Blow, fault: &Fault) -> Result<()> {
        let mut postgres = self.system.postgres.lock().await;
        self.announce(postgres.process(), "postgres", blow, fault)?;
        match blow {
            Blow::Freeze => return postgres.freeze(fault.lasts).await,
            Blow::Kill => postgres.kill(),
            Blow::Restart => postgres.stop().await?,
        }
        sleep(fault.lasts).await;
        postgres.restart().await
    }

    /// Fails if the process has ended by itself, which the blow would hide.
    fn announce(&self, process: &mut Process, name: &str, blow: Blow, fault: &Fault) -> Result<()> {
        let verb = match blow {
            Blow::Kill => "kill",
            Blow::Freeze => "freeze",
            Blow::Restart => "stop",
        };
        (self.report)(&format!("{verb} {name} for {:.1?}", fault.lasts));
        process.check()
    }

    async fn disturb(&self, proxy: &Proxy, name: &str, line: Line, fault: &Fault) {
        let report =
            |what: &str| (self.report)(&format!("{what} connections to {name} for {:.1?}", fault.lasts));
        let end = Instant::now() + fault.lasts;
        match line {
            Line::Cut => {
                report("keep cutting");
                while Instant::now() < end {
                    proxy.cut();
                    sleep(Duration::from_secs(1)).await;
                }
            }
            Line::Refuse => {
                report("refuse");
                proxy.refuse();
            }
            Line::Delay => {
                let millis = DELAYS_MS[fault.pick / 3 % DELAYS_MS.len()];
                report(&format!("add {millis} ms to"));
                proxy.delay(Duration::from_millis(millis));
            }
        }
        sleep_until(end).await;
        proxy.heal();
    }

    /// A processor that thaws hears at once that its tasks are gone. This one doesn't: the answer to one
    /// heartbeat comes late, and the next heartbeat is held. The broker counts the session from the first,
    /// and the processor from its answer, so for `fault.lasts` it works on tasks that have a new owner.
    async fn make_zombie(&self, fault: &Fault) -> Result<()> {
        let System { brokers, broker_proxies: proxies, cluster, shop, .. } = self.system;
        let _brokers = brokers.lock().await;
        let mut pick = fault.pick;
        let (member, answers) = wait_for("a processor's heartbeat", async || {
            let members = cluster.members(shop.plan().app()).await?;
            pick += 1;
            let Some(member) = members.get(pick % members.len().max(1)) else {
                return Ok(None);
            };
            let mut answers = proxies.each_ref().map(|proxy| proxy.hold_response(HEARTBEAT_API_KEY, member));
            let any = select_all(answers.iter_mut().map(|answer| Box::pin(answer.caught())));
            let caught = timeout(HEARTBEAT_PATIENCE, any).await.is_ok_and(|(caught, ..)| caught.is_ok());
            Ok(caught.then(|| (member.clone(), answers)))
        })
        .await?;
        (self.report)(&format!("hold a processor's heartbeats, to make it a zombie for {:.1?}", fault.lasts));
        sleep(fault.lasts).await;
        let heartbeats = proxies.each_ref().map(|proxy| proxy.hold_request(HEARTBEAT_API_KEY, &member));
        answers.into_iter().for_each(Hold::release);
        sleep(SESSION).await;
        heartbeats.into_iter().for_each(Hold::release);
        Ok(())
    }
}

async fn freeze(process: &mut Process, pause: Duration) {
    process.signal(Signal::SIGSTOP);
    sleep(pause).await;
    process.signal(Signal::SIGCONT);
}

fn broker_name(index: usize) -> String {
    format!("kafka-{}", index + 1)
}
