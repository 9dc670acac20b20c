//! A TCP proxy on loopback that puts faults between a server and its clients.

mod connection;
mod hold;

pub use hold::Hold;

use crate::{DatabaseServer, Port, Postgres};
use anyhow::{Context, Result, anyhow};
use hold::{Side, Traps};
use reqwest::Url;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinHandle;

/// Stands in front of one server: see [`Proxy::for_postgres`] and [`Kafka::start_with_proxy`]. It works
/// on the runtime that started it, and dropping it cuts its connections.
///
/// [`Kafka::start_with_proxy`]: crate::Kafka::start_with_proxy
#[derive(Debug)]
pub struct Proxy {
    port: Port,
    faults: Arc<Faults>,
    acceptor: JoinHandle<()>,
}

/// What every connection consults.
#[derive(Debug, Default)]
struct Faults {
    refusing: AtomicBool,
    delay_us: AtomicU64,
    cuts: watch::Sender<()>,
    /// Absent unless the server is a Kafka broker.
    traps: Option<Traps>,
    rewrite: OnceLock<fn(&mut Vec<u8>)>,
}

impl Proxy {
    /// Also returns the server as it is reached through the proxy.
    pub async fn for_postgres(postgres: &Postgres) -> Result<(Self, DatabaseServer)> {
        let mut url = Url::parse(&postgres.server().url_of("postgres"))?;
        let server = *url.socket_addrs(|| None)?.first().context("Postgres has no address")?;
        let proxy = Self::start(server, Faults::default()).await?;
        url.set_port(Some(proxy.address().port())).map_err(|()| anyhow!("the URL takes no port"))?;
        Ok((proxy, url.as_str().parse()?))
    }

    /// The broker's listener must advertise the proxy's address, or clients will go round it.
    pub(crate) async fn for_kafka(listener: SocketAddr) -> Result<Self> {
        Self::start(listener, Faults { traps: Some(Traps::default()), ..Faults::default() }).await
    }

    async fn start(server: SocketAddr, faults: Faults) -> Result<Self> {
        let (port, faults) = (Port::claim()?, Arc::new(faults));
        let listener = TcpListener::bind(port.address()).await?;
        let acceptor = tokio::spawn(accept(listener, server, Arc::clone(&faults)));
        Ok(Self { port, faults, acceptor })
    }

    /// What clients connect to.
    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// Closes every connection, and loses what is delayed or held. Clients may connect again.
    pub fn cut(&self) {
        self.faults.cuts.send_replace(());
    }

    /// Cuts, and closes each new connection at once, until [`Proxy::heal`].
    pub fn refuse(&self) {
        self.faults.refusing.store(true, Ordering::SeqCst);
        self.cut();
    }

    /// From now on traffic takes this much longer in each direction, in order, until [`Proxy::heal`].
    pub fn delay(&self, delay: Duration) {
        self.faults.delay_us.store(delay.as_micros().try_into().unwrap_or(u64::MAX), Ordering::Relaxed);
    }

    /// Ends the refusal and the delay. What is already delayed keeps its time.
    pub fn heal(&self) {
        self.faults.refusing.store(false, Ordering::SeqCst);
        self.delay(Duration::ZERO);
    }

    /// Keeps from the broker the next request with this API key whose bytes contain `needle`, which may
    /// be empty. Names of topics, groups and transactions can be found; compressed records can't.
    ///
    /// # Panics
    /// If the server is not Kafka.
    pub fn hold_request(&self, api_key: i16, needle: &str) -> Hold {
        self.traps().set(Side::Request, api_key, needle)
    }

    /// As [`Proxy::hold_request`], but the broker gets the request, and its response is held.
    pub fn hold_response(&self, api_key: i16, needle: &str) -> Hold {
        self.traps().set(Side::Response, api_key, needle)
    }

    /// From now on `rewrite` may change each Kafka request, which it gets with its length in front.
    ///
    /// # Panics
    /// If this was called before.
    pub fn rewrite_requests(&self, rewrite: fn(&mut Vec<u8>)) {
        self.faults.rewrite.set(rewrite).expect("a proxy rewrites in one way");
    }

    fn traps(&self) -> &Traps {
        self.faults.traps.as_ref().expect("only a proxy for Kafka can hold a message")
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.acceptor.abort();
        self.refuse();
    }
}

async fn accept(listener: TcpListener, server: SocketAddr, faults: Arc<Faults>) {
    loop {
        let Ok((client, _)) = listener.accept().await else {
            // The process is out of file descriptors, or the client has gone already.
            tokio::time::sleep(Duration::from_millis(10)).await;
            continue;
        };
        // In this order, a connection that comes just as a refusal begins is either refused or cut.
        let mut cuts = faults.cuts.subscribe();
        if faults.refusing.load(Ordering::SeqCst) {
            continue;
        }
        let faults = Arc::clone(&faults);
        tokio::spawn(async move {
            tokio::select! {
                biased;
                _ = cuts.changed() => {}
                _ = connection::carry(client, server, &faults) => {}
            }
        });
    }
}
