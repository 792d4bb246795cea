//! What can be made to go wrong: for a whole service, for its connections, or for one recipient.

use std::collections::{BTreeMap, HashMap, VecDeque};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Faults {
    /// Every answer is delayed by this much.
    pub latency_ms: u64,
    /// Every call gets this answer instead of its own.
    pub answer: Option<Answer>,
    /// Calls get no answer until this is switched off.
    pub hang: bool,
    /// New connections get no TLS handshake.
    pub stall_handshakes: bool,
    /// A lower limit on streams, announced on open connections too.
    pub max_streams: Option<u32>,
    /// Every nth call is refused with `REFUSED_STREAM`, unprocessed.
    pub refuse_every: Option<u64>,
    /// Every nth call is accepted, and its stream is then reset.
    pub reset_every: Option<u64>,
    /// A connection sends GOAWAY after this many streams, and leaves later ones unprocessed.
    pub goaway_after: Option<u32>,
    /// For `oauth`, the life of the access tokens that it issues.
    pub token_life_seconds: Option<u64>,
}

/// What happens to all of a service's open connections at once.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fate {
    Cut,
    /// They stay open and pass nothing on.
    Silence,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Answer {
    pub status: u16,
    pub headers: BTreeMap<String, String>,
    /// Text is sent as it is, anything else as JSON.
    pub body: Value,
}

impl Answer {
    pub fn new(status: u16, body: impl Into<Value>) -> Self {
        Self {
            status,
            headers: BTreeMap::new(),
            body: body.into(),
        }
    }

    pub fn with(mut self, header: &str, value: &str) -> Self {
        self.headers.insert(header.into(), value.into());
        self
    }
}

/// How a recipient behaves, by the beginning of its name. Any other name is good.
#[derive(Clone, Copy, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Behaviour {
    Good,
    Gone,
    Malformed,
    /// It belongs to other credentials.
    Foreign,
    Slow,
    Throttled,
    Failing,
    Hanging,
}

impl Behaviour {
    pub fn of(name: &str) -> Self {
        let word = name
            .split(|letter: char| !letter.is_ascii_lowercase())
            .next();
        word.and_then(|word| word.parse().ok())
            .unwrap_or(Self::Good)
    }
}

/// Answers that recipients give, one for each call, before they go back to their behaviour.
#[derive(Default)]
pub struct Scripts(Mutex<HashMap<String, VecDeque<Answer>>>);

impl Scripts {
    pub fn set(&self, scripts: HashMap<String, VecDeque<Answer>>) {
        *self.0.lock() = scripts;
    }

    pub fn next(&self, name: &str) -> Option<Answer> {
        self.0.lock().get_mut(name)?.pop_front()
    }
}
