//! What a browser or a phone may do: from which origins, how often, with which topics and
//! attributes, and as whom.

use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;
use std::num::NonZero;

use governor::clock::Clock;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};

use crate::config;
use crate::domain::{
    Attributes, Name, Refusal, RefusalKind, Time, UserTokens, excerpt, refuse_user_token,
};

/// Clients are hashed into 65,536 buckets, so that their number cannot grow the memory.
type ClientLimiter = DefaultKeyedRateLimiter<u16>;

pub struct PublicRules {
    origins: Vec<String>,
    topics: Vec<String>,
    attributes: Vec<String>,
    user_tokens: Option<UserTokens>,
    allows_phones: bool,
    /// How many reverse proxies stand in front of the node.
    pub proxies: usize,
    limiter: ClientLimiter,
    phone_limiter: ClientLimiter,
    receipt_limiter: ClientLimiter,
    hasher: RandomState,
}

fn limiter(requests_a_minute: u32) -> ClientLimiter {
    let rate = NonZero::new(requests_a_minute).unwrap_or(NonZero::<u32>::MIN);
    RateLimiter::keyed(Quota::per_minute(rate))
}

impl PublicRules {
    pub fn new(app: &str, settings: &config::Public) -> Self {
        Self {
            origins: settings
                .origins
                .iter()
                .map(|url| url.origin().ascii_serialization())
                .collect(),
            topics: settings.topics.clone(),
            attributes: settings.attributes.clone(),
            user_tokens: settings
                .secret
                .as_ref()
                .map(|secret| UserTokens::new(app, secret)),
            allows_phones: settings.phones,
            proxies: settings.proxies,
            limiter: limiter(settings.browser_rate()),
            phone_limiter: limiter(settings.phone_rate()),
            receipt_limiter: limiter(settings.receipt_rate),
            hasher: RandomState::new(),
        }
    }

    pub fn check_origin(&self, origin: &str) -> Result<(), Refusal> {
        if self.origins.is_empty() {
            let detail =
                "browsers cannot subscribe by themselves until `public.origins` lists their site";
            return Err(Refusal::new(
                RefusalKind::NotFound,
                "public_routes_off",
                detail,
            ));
        }
        if !self.origins.iter().any(|listed| listed == origin) {
            return Err(Refusal::forbidden(
                "origin_not_allowed",
                "the page's origin is not in `public.origins`",
            ));
        }
        Ok(())
    }

    /// Counts a request against `public.rate`.
    pub fn admit(&self, client: IpAddr) -> Result<(), Refusal> {
        self.admit_by(&self.limiter, "public.rate", client)
    }

    /// Refuses a phone unless `public.phones` is on, and counts it against `public.phone_rate`.
    pub fn admit_phone(&self, client: IpAddr) -> Result<(), Refusal> {
        if !self.allows_phones {
            let detail = "phones cannot register by themselves until `public.phones` is true";
            return Err(Refusal::new(
                RefusalKind::NotFound,
                "public_routes_off",
                detail,
            ));
        }
        self.admit_by(&self.phone_limiter, "public.phone_rate", client)
    }

    /// Counts a request against `public.receipt_rate`.
    pub fn admit_receipt(&self, client: IpAddr) -> Result<(), Refusal> {
        self.admit_by(&self.receipt_limiter, "public.receipt_rate", client)
    }

    fn admit_by(
        &self,
        limiter: &ClientLimiter,
        setting: &str,
        client: IpAddr,
    ) -> Result<(), Refusal> {
        let bucket = self.hasher.hash_one(client) as u16;
        limiter.check_key(&bucket).map_err(|too_early| {
            let detail =
                format!("this client has made more requests than `{setting}` allows; wait");
            Refusal::rate_limited(detail, too_early.wait_time_from(limiter.clock().now()))
        })
    }

    pub fn topics(&self) -> impl Iterator<Item = Name> {
        self.topics.iter().cloned().map(Name)
    }

    pub fn allows_topic(&self, topic: &Name) -> bool {
        self.topics.contains(&topic.0)
    }

    pub fn check_topics(&self, topics: &[Name]) -> Result<(), Refusal> {
        let Some(Name(unlisted)) = topics.iter().find(|topic| !self.allows_topic(topic)) else {
            return Ok(());
        };
        let detail = format!("the topic `{unlisted}` is not in `public.topics`");
        Err(Refusal::forbidden("topic_not_allowed", detail).about("topics"))
    }

    pub fn check_attributes(&self, changes: &Attributes) -> Result<(), Refusal> {
        let Some(unlisted) = changes
            .values()
            .into_keys()
            .find(|name| !self.attributes.contains(name))
        else {
            return Ok(());
        };
        let detail = format!(
            "the attribute `{}` is not in `public.attributes`",
            excerpt(&unlisted)
        );
        Err(Refusal::forbidden("attribute_not_allowed", detail).about("attributes"))
    }

    /// Returns the user whom a `user_token` names.
    pub fn user_of(&self, token: &str, now: Time) -> Result<Name, Refusal> {
        match &self.user_tokens {
            Some(tokens) => tokens.check(token, now),
            None => Err(refuse_user_token(
                "the app has no `public.secret` to check it by",
            )),
        }
    }
}
