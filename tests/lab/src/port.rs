//! Ports for programs that must be told where to listen.

use std::net::{Ipv4Addr, TcpListener};
use std::ops::Range;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Below Linux's ephemeral ports, so the kernel gives none of these to someone else while a server is down.
const PORTS: Range<u16> = 20_000..32_000;

/// A loopback port that no other lab, in this process or another, takes while this value lives.
pub struct Port {
    pub number: u16,
    /// An abstract socket name is a lock with the same scope as a port, and the kernel frees it when we die.
    _claim: UnixDatagram,
}

impl Port {
    pub fn reserve() -> Self {
        static RESERVED: AtomicUsize = AtomicUsize::new(0);
        let first = (std::process::id() as usize * 101 + RESERVED.fetch_add(1, Ordering::Relaxed)) % PORTS.len();
        PORTS.cycle().skip(first).take(PORTS.len()).find_map(Self::claim).expect("no loopback port is free")
    }

    fn claim(number: u16) -> Option<Self> {
        let name = SocketAddr::from_abstract_name(format!("outfitter-lab-port-{number}")).ok()?;
        let claim = UnixDatagram::bind_addr(&name).ok()?;
        TcpListener::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
        Some(Self { number, _claim: claim })
    }

    pub fn url(&self, scheme: &str) -> String {
        format!("{scheme}://127.0.0.1:{}", self.number)
    }
}

/// An HTTPS URL on loopback at which nothing listens.
pub fn refused_url() -> String {
    static UNUSED: LazyLock<Port> = LazyLock::new(Port::reserve);
    UNUSED.url("https")
}
