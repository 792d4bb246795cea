//! Ports for servers that cannot be told to choose their own. The store's own tests use this file
//! too, and `loadtest/lib/port.js` does the same.

use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::ops::Range;

/// The system hands out only higher ports. So nothing that listens on port 0, and no outgoing
/// connection, can take one of these while its server is starting or is down.
const PORTS: Range<u16> = 11_000..30_000;

/// A TCP port on loopback that no other test gets until this is dropped.
pub struct ReservedPort {
    pub number: u16,
    /// The UDP port of the same number is the lock, because it works across processes.
    _lock: UdpSocket,
}

impl ReservedPort {
    pub fn any() -> Self {
        let mut candidates = PORTS.map(|_| fastrand::u16(PORTS));
        candidates.find_map(Self::if_free).expect("no port is free")
    }

    fn if_free(number: u16) -> Option<Self> {
        let address = (Ipv4Addr::LOCALHOST, number);
        let lock = UdpSocket::bind(address).ok()?;
        TcpListener::bind(address).ok()?;
        Some(Self {
            number,
            _lock: lock,
        })
    }
}
