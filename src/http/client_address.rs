//! The address by which an anonymous client's rate is counted.

use std::net::{IpAddr, SocketAddr};

use axum::http::HeaderMap;

/// The address that a connection came from.
#[derive(Clone, Copy)]
pub struct Peer(pub IpAddr);

impl Peer {
    /// Returns the client's address. A client can write anything into `X-Forwarded-For`, so only
    /// the entries that the trusted `proxies` added count.
    pub fn client(self, headers: &HeaderMap, proxies: usize) -> IpAddr {
        let lines = headers
            .get_all("x-forwarded-for")
            .iter()
            .filter_map(|line| line.to_str().ok());
        let mut entries = lines.flat_map(|line| line.split(','));
        let forwarded = proxies
            .checked_sub(1)
            .and_then(|back| entries.nth_back(back))
            .and_then(address_in);
        match forwarded.unwrap_or(self.0).to_canonical() {
            // One IPv6 client can use any address of its /64.
            IpAddr::V6(address) => IpAddr::V6((address.to_bits() >> 64 << 64).into()),
            version_4 => version_4,
        }
    }
}

/// Reads one entry of `X-Forwarded-For`. Some proxies add the client's port, and then put an IPv6
/// address in brackets.
fn address_in(entry: &str) -> Option<IpAddr> {
    let entry = entry.trim();
    let with_port = || entry.parse().ok().map(|address: SocketAddr| address.ip());
    entry
        .trim_matches(['[', ']'])
        .parse()
        .ok()
        .or_else(with_port)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proxy_may_add_the_clients_port() {
        for entry in ["192.0.2.1:50211", " 192.0.2.1"] {
            assert_eq!(address_in(entry), "192.0.2.1".parse().ok());
        }
        for entry in ["[2001:db8::7]:50211", "[2001:db8::7]", "2001:db8::7"] {
            assert_eq!(address_in(entry), "2001:db8::7".parse().ok());
        }
    }

    #[test]
    fn a_client_cannot_choose_its_own_address() {
        let mut headers = HeaderMap::new();
        headers.insert(
            "x-forwarded-for",
            "192.0.2.1, 2001:db8::7, 192.0.2.3".parse().unwrap(),
        );
        let seen = |proxies| {
            Peer("192.0.2.9".parse().unwrap())
                .client(&headers, proxies)
                .to_string()
        };
        assert_eq!(
            [0, 1, 2, 4].map(seen),
            ["192.0.2.9", "192.0.2.3", "2001:db8::", "192.0.2.9"]
        );
    }
}
