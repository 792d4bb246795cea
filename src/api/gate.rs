//! What an anonymous browser may do: from which origins, how often, with which topics and attributes, and as whom.

use std::hash::{BuildHasher, RandomState};
use std::net::{IpAddr, SocketAddr};
use std::num::NonZero;

use aws_lc_rs::hmac;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use governor::clock::Clock;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};

use super::problem::{Problem, Reply};
use crate::config;
use crate::domain::{Attributes, Name, excerpt};

pub struct Gate {
    origins: Vec<String>,
    topics: Vec<String>,
    attributes: Vec<String>,
    signing_key: Option<hmac::Key>,
    proxies: usize,
    /// Clients are hashed into 65,536 buckets, so that their number cannot grow the memory.
    limiter: DefaultKeyedRateLimiter<u16>,
    receipt_limiter: DefaultKeyedRateLimiter<u16>,
    hasher: RandomState,
}

fn forbidden(code: &'static str, detail: impl Into<String>) -> Problem {
    Problem::new(StatusCode::FORBIDDEN, code, detail)
}

impl Gate {
    pub fn new(settings: &config::Public) -> Self {
        let limiter = |rate| RateLimiter::keyed(Quota::per_minute(NonZero::new(rate).unwrap_or(NonZero::<u32>::MIN)));
        Self {
            origins: settings.origins.iter().map(|url| url.origin().ascii_serialization()).collect(),
            topics: settings.topics.clone(),
            attributes: settings.attributes.clone(),
            signing_key: settings.secret.as_ref().map(|secret| hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes())),
            proxies: settings.proxies,
            limiter: limiter(settings.rate),
            receipt_limiter: limiter(settings.receipt_rate),
            hasher: RandomState::new(),
        }
    }

    pub(super) fn check_origin(&self, headers: &HeaderMap) -> Reply<HeaderValue> {
        if self.origins.is_empty() {
            let detail = "browsers cannot subscribe by themselves until `public.origins` lists their site";
            return Err(Problem::new(StatusCode::NOT_FOUND, "public_routes_off", detail));
        }
        let listed = headers.get(header::ORIGIN).filter(|origin| self.origins.iter().any(|listed| listed == *origin));
        listed.cloned().ok_or_else(|| forbidden("origin_not_allowed", "the page's origin is not in `public.origins`"))
    }

    pub(super) fn admit(&self, peer: IpAddr, headers: &HeaderMap) -> Reply<()> {
        self.admit_by(&self.limiter, "public.rate", client(peer, headers, self.proxies))
    }

    pub(super) fn admit_receipt(&self, peer: IpAddr, headers: &HeaderMap) -> Reply<()> {
        self.admit_by(&self.receipt_limiter, "public.receipt_rate", client(peer, headers, self.proxies))
    }

    fn admit_by(&self, limiter: &DefaultKeyedRateLimiter<u16>, setting: &str, client: IpAddr) -> Reply<()> {
        limiter.check_key(&(self.hasher.hash_one(client) as u16)).map_err(|refusal| {
            let detail = format!("this client has made more requests than `{setting}` allows; wait");
            Problem::busy("rate_limited", detail, refusal.wait_time_from(limiter.clock().now()))
        })
    }

    pub(super) fn topics(&self) -> impl Iterator<Item = Name> {
        self.topics.iter().cloned().map(Name)
    }

    fn lists(&self, topic: &Name) -> bool {
        self.topics.contains(&topic.0)
    }

    pub(super) fn check_topics(&self, topics: &[Name]) -> Reply<()> {
        let Some(Name(unlisted)) = topics.iter().find(|topic| !self.lists(topic)) else { return Ok(()) };
        Err(forbidden("topic_not_allowed", format!("the topic `{unlisted}` is not in `public.topics`")).about("topics"))
    }

    pub(super) fn check_attributes(&self, changes: &Attributes) -> Reply<()> {
        let Some(unlisted) = changes.values().into_keys().find(|name| !self.attributes.contains(name)) else {
            return Ok(());
        };
        let detail = format!("the attribute `{}` is not in `public.attributes`", excerpt(&unlisted));
        Err(forbidden("attribute_not_allowed", detail).about("attributes"))
    }

    pub(super) fn check_user(&self, Name(user): &Name, signature: Option<&str>) -> Reply<()> {
        let claim = self.signing_key.as_ref().zip(signature.and_then(|text| hex::decode(text).ok()));
        if claim.is_some_and(|(key, tag)| hmac::verify(key, user.as_bytes(), &tag).is_ok()) {
            return Ok(());
        }
        let detail = "`user` needs a `signature`: its HMAC-SHA256 under `public.secret`, in hex, made on the backend";
        Err(forbidden("invalid_signature", detail).about("signature"))
    }
}

/// Only the entries that trusted proxies added to `X-Forwarded-For` count, and an IPv6 client is its whole /64.
fn client(peer: IpAddr, headers: &HeaderMap, proxies: usize) -> IpAddr {
    let lines = headers.get_all("x-forwarded-for").iter().filter_map(|line| line.to_str().ok());
    let forwarded = proxies.checked_sub(1).and_then(|back| lines.flat_map(|line| line.split(',')).nth_back(back));
    match forwarded.and_then(|entry| address_in(entry)).unwrap_or(peer).to_canonical() {
        IpAddr::V6(address) => IpAddr::V6((address.to_bits() >> 64 << 64).into()),
        version_4 => version_4,
    }
}

/// Some proxies add the client's port, and then put an IPv6 address in brackets.
fn address_in(entry: &str) -> Option<IpAddr> {
    let entry = entry.trim();
    let with_port = || entry.parse().ok().map(|address: SocketAddr| address.ip());
    entry.trim_matches(['[', ']']).parse().ok().or_else(with_port)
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
        headers.insert("x-forwarded-for", "192.0.2.1, 2001:db8::7, 192.0.2.3".parse().unwrap());
        let seen = |proxies| client("192.0.2.9".parse().unwrap(), &headers, proxies).to_string();
        assert_eq!([0, 1, 2, 4].map(seen), ["192.0.2.9", "192.0.2.3", "2001:db8::", "192.0.2.9"]);
    }
}
