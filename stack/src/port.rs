//! Loopback ports that stay free while their server is down.

use anyhow::{Context, Result};
use std::hash::{BuildHasher, RandomState};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};
use std::ops::Range;

/// Below the ports that the kernel gives to outgoing connections, one of which could otherwise take
/// a server's port before it starts or while it restarts.
const CANDIDATES: Range<u16> = 20_000..32_000;

/// A free TCP port on 127.0.0.1, which no other stack on this machine takes while this value lives.
#[derive(Debug)]
pub struct Port {
    address: SocketAddr,
    /// The UDP port of the same number serves as a lock that all users and processes see.
    _claim: UdpSocket,
}

impl Port {
    pub fn claim() -> Result<Self> {
        let skipped = RandomState::new().hash_one(()) as usize % CANDIDATES.len();
        let mut numbers = CANDIDATES.cycle().skip(skipped).take(CANDIDATES.len());
        let claimed = numbers.find_map(|number| {
            let address = SocketAddr::from((Ipv4Addr::LOCALHOST, number));
            let claim = UdpSocket::bind(address).ok()?;
            TcpListener::bind(address).ok().map(|_| Self { address, _claim: claim })
        });
        claimed.with_context(|| format!("no port in {CANDIDATES:?} is free on 127.0.0.1"))
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }
}
