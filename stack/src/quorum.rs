//! The nodes of a Kafka cluster: their ports, and the settings that make them find each other.

use crate::{Port, Proxy};
use anyhow::Result;
use std::net::SocketAddr;

/// One process that is both a broker and a controller.
#[derive(Debug)]
pub(crate) struct Node {
    pub(crate) id: u8,
    broker: Port,
    controller: Port,
    /// A listener for a proxy, and the proxy's address, which it advertises.
    proxied: Option<(Port, SocketAddr)>,
}

impl Node {
    pub(crate) fn claim(id: u8) -> Result<Self> {
        Ok(Self { id, broker: Port::claim()?, controller: Port::claim()?, proxied: None })
    }

    pub(crate) async fn add_proxy(&mut self) -> Result<Proxy> {
        let listener = Port::claim()?;
        let proxy = Proxy::for_kafka(listener.address()).await?;
        self.proxied = Some((listener, proxy.address()));
        Ok(proxy)
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.broker.address()
    }

    /// The text of its `server.properties`.
    pub(crate) fn properties(&self, quorum: &Quorum) -> String {
        let direct = format!("PLAINTEXT://{},CONTROLLER://{}", self.address(), self.controller.address());
        let (bound, advertised) = match &self.proxied {
            Some((listener, proxy)) => {
                (format!("{direct},PROXIED://{}", listener.address()), format!("{direct},PROXIED://{proxy}"))
            }
            None => (direct.clone(), direct),
        };
        let replication = if quorum.is_alone() {
            include_str!("alone.properties")
        } else {
            include_str!("three.properties")
        };
        format!(
            "{}{replication}node.id={}\nlisteners={bound}\nadvertised.listeners={advertised}\n\
             controller.quorum.voters={}\n",
            include_str!("server.properties"),
            self.id,
            quorum.voters.join(","),
        )
    }
}

/// What all the nodes of a new cluster are told.
pub(crate) struct Quorum {
    pub(crate) id: String,
    voters: Vec<String>,
}

impl Quorum {
    pub(crate) fn of<'a>(nodes: impl IntoIterator<Item = &'a Node>) -> Self {
        let voter = |node: &Node| format!("{}@{}", node.id, node.controller.address());
        // Kafka reads 22 characters as the base64 of a UUID, and takes a leading `-` for a flag.
        let id = format!("{}A", &uuid::Uuid::new_v4().simple().to_string()[..21]);
        Self { id, voters: nodes.into_iter().map(voter).collect() }
    }

    pub(crate) fn is_alone(&self) -> bool {
        self.voters.len() == 1
    }
}
