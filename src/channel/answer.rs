//! A provider's reply to one call, and the verdict that is drawn from it.

use std::time::{Duration, SystemTime};

use http::HeaderMap;

use crate::domain::{ProviderMessage, Time};

/// No provider's reply is longer than this, so reading stops here.
pub const MAX_REPLY_BYTES: usize = 64 * 1024;
const LONGEST_RETRY_AFTER: Duration = Duration::from_hours(366 * 24);

/// What became of one call. Only `Gone` and `BadAddress` can deactivate a subscription.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Accepted,
    /// The address no longer exists. The provider may say when it last found that to be so.
    Gone(Option<Time>),
    BadAddress,
    MessageRejected,
    /// Our own credentials or configuration were refused.
    Credentials,
    /// Either we are misconfigured or this recipient belongs to other credentials.
    ForeignCredentials,
    /// The recipient belongs to another project or app. If every recipient does, we were given the
    /// wrong project's or app's credentials.
    OtherOwner,
    /// Our token was refused and has been discarded. A fresh one may be accepted.
    StaleToken,
    /// Too much has been sent to this recipient.
    Throttled,
    /// Too much has been sent for the whole project.
    QuotaExhausted,
    /// The server failed or the connection broke. The message may have been taken.
    Unavailable,
    /// No whole answer came in time. The message may have been taken.
    Timeout,
    /// The message was not taken: there was no connection or token, or the server asked for a new
    /// connection.
    Unreachable,
    /// The server confirmed that it never processed the stream.
    Unprocessed,
    /// Connections were open, but no stream came free in time.
    Starved,
}

#[derive(Clone, Debug)]
pub struct Answer {
    pub verdict: Verdict,
    pub words: ProviderMessage,
    pub retry_after: Option<Duration>,
    /// The connection should not be used again.
    pub(super) reconnect: bool,
}

impl Answer {
    /// Makes the answer for a call that got no reply from the provider.
    pub fn unanswered(verdict: Verdict, text: impl Into<String>) -> Self {
        Self {
            verdict,
            words: ProviderMessage {
                status: None,
                text: text.into(),
            },
            retry_after: None,
            reconnect: false,
        }
    }
}

pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn answer(&self, verdict: Verdict, text: impl Into<String>) -> Answer {
        let words = ProviderMessage {
            status: Some(self.status),
            text: text.into(),
        };
        Answer {
            verdict,
            words,
            retry_after: self.retry_after(),
            reconnect: false,
        }
    }

    /// Judges a reply by its HTTP status alone, for when nothing else in it was recognised.
    pub fn verdict_by_status(&self) -> Verdict {
        match self.status {
            401 | 403 => Verdict::Credentials,
            408 => Verdict::Timeout,
            429 => Verdict::Throttled,
            500.. => Verdict::Unavailable,
            _ => Verdict::MessageRejected,
        }
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).trim().to_owned()
    }

    fn retry_after(&self) -> Option<Duration> {
        retry_after_in(&self.headers)
    }
}

/// Reads `Retry-After`, which is a number of seconds or a date.
pub fn retry_after_in(headers: &HeaderMap) -> Option<Duration> {
    let text = headers
        .get(http::header::RETRY_AFTER)?
        .to_str()
        .ok()?
        .trim();
    let wait = match text.parse::<u64>() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => {
            let date = httpdate::parse_http_date(text).ok()?;
            date.duration_since(SystemTime::now()).ok()?
        }
    };
    Some(wait.min(LONGEST_RETRY_AFTER))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn retry_after(value: &str) -> Option<u64> {
        let headers = HeaderMap::from_iter([(http::header::RETRY_AFTER, value.parse().unwrap())]);
        Reply {
            status: 429,
            headers,
            body: Vec::new(),
        }
        .retry_after()
        .map(|wait| wait.as_secs())
    }

    #[test]
    fn retry_after_reads_in_both_spellings() {
        assert_eq!(retry_after("120"), Some(120));
        let date = httpdate::fmt_http_date(SystemTime::now() + Duration::from_hours(1));
        assert!((3500..=3600).contains(&retry_after(&date).unwrap()));
        assert_eq!(
            retry_after("18446744073709551615"),
            Some(LONGEST_RETRY_AFTER.as_secs())
        );
        assert_eq!(
            ["soon", "-1", "Wed, 21 Oct 2015 07:28:00 GMT"].map(retry_after),
            [None; 3]
        );
    }
}
