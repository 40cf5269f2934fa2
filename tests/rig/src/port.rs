//! Loopback ports for servers that can't pick their own.

use std::{
    fmt,
    net::{Ipv4Addr, UdpSocket},
    ops::Range,
    time::Duration,
};

use anyhow::{Context, Result};
use tokio::net::TcpSocket;

use crate::eventually_within;

/// Below the range that the kernel gives to outgoing connections.
const CANDIDATES: Range<u16> = 12_000..32_000;

/// A TCP port that no other user of the rig gets, in any process, until this is dropped.
///
/// The reservation is the UDP port of the same number, which leaves the TCP port free for a server and its restarts.
pub struct Port {
    number: u16,
    _reservation: UdpSocket,
}

impl Port {
    pub fn reserve() -> Result<Self> {
        let [port] = Self::reserve_consecutive()?;
        Ok(port)
    }

    pub fn reserve_consecutive<const N: usize>() -> Result<[Self; N]> {
        let attempt = |_| {
            let run = (fastrand::u16(CANDIDATES)..CANDIDATES.end).take(N).map(Self::take);
            run.collect::<Option<Vec<_>>>()?.try_into().ok()
        };
        (0..1000).find_map(attempt).context("no free loopback port")
    }

    /// This very port, once whoever has it lets go. Choose one below 12000, which is never given out by chance.
    pub async fn wait_for(number: u16) -> Result<Self> {
        let take = || async { Self::take(number).context("it is in use") };
        eventually_within(Duration::from_secs(900), &format!("the port {number}"), take).await
    }

    fn take(number: u16) -> Option<Self> {
        let address = (Ipv4Addr::LOCALHOST, number);
        let reservation = UdpSocket::bind(address).ok()?;
        // Binding without listening finds a port in use, yet can't get in the server's way if a fork holds on to it.
        let trial = TcpSocket::new_v4().ok()?;
        trial.set_reuseaddr(true).and_then(|()| trial.bind(address.into())).ok()?;
        Some(Self { number, _reservation: reservation })
    }

    pub fn number(&self) -> u16 {
        self.number
    }

    /// `127.0.0.1:PORT`
    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.number)
    }
}

impl fmt::Display for Port {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.number.fmt(formatter)
    }
}
