//! API keys, and what each may do.

use std::collections::BTreeSet;

use aws_lc_rs::digest;
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;
use utoipa::ToSchema;

use crate::domain::broadcast::stored::check_ceiling;
use crate::domain::{Invalid, Name, Time, parse_instant};

/// Stands for the keys in the settings, which have no names of their own.
pub const SETTINGS_KEY: &str = "settings";
const MAX_CATEGORIES: usize = 200;

/// Keys are stored and compared as hashes, so neither the store nor a comparison's timing gives one
/// away.
pub type KeyHash = String;

pub fn hash_key(key: &str) -> KeyHash {
    hex::encode(digest::digest(&digest::SHA256, key.as_bytes()))
}

/// Returns 192 random bits, as 48 hexadecimal digits.
pub fn random_secret() -> String {
    let mut secret = [0; 24];
    aws_lc_rs::rand::fill(&mut secret).expect("the system gives random bytes");
    hex::encode(secret)
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    IntoStaticStr,
    ToSchema,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Scope {
    Send,
    Read,
    Register,
    Subscribers,
    Attributes,
    Admin,
}

/// Who did something, with a key that was made at run time. Its serialised form is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Author {
    pub id: String,
    pub name: Name,
}

/// What a key may do. It never changes. Its serialised form is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    /// This is `None` for a key in the settings.
    pub author: Option<Author>,
    pub scopes: BTreeSet<Scope>,
    /// If set, the key may send and read only the broadcasts in these categories.
    pub categories: Option<BTreeSet<Name>>,
    pub expires_at: Option<Time>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_recipients: Option<u64>,
}

impl Grant {
    pub fn of_settings() -> Self {
        Self {
            author: None,
            scopes: [Scope::Admin].into(),
            categories: None,
            expires_at: None,
            max_recipients: None,
        }
    }

    pub fn id(&self) -> Option<&str> {
        self.author.as_ref().map(|author| author.id.as_str())
    }

    pub fn has(&self, scope: Scope) -> bool {
        self.scopes.contains(&scope) || self.scopes.contains(&Scope::Admin)
    }

    /// Returns true if both grants were requested with the same values.
    pub fn is_like(&self, other: &Self) -> bool {
        let has_same_name = name_of(self.author.as_ref()) == name_of(other.author.as_ref());
        has_same_name
            && self.scopes == other.scopes
            && self.categories == other.categories
            && self.expires_at == other.expires_at
            && self.max_recipients == other.max_recipients
    }

    /// Compares ids, since a later key may have the same name.
    pub fn is_author(&self, author: Option<&Author>) -> bool {
        self.id() == author.map(|author| author.id.as_str())
    }

    pub fn covers_category(&self, category: Option<&Name>) -> bool {
        self.categories
            .as_ref()
            .is_none_or(|allowed| category.is_some_and(|category| allowed.contains(category)))
    }
}

pub fn name_of(author: Option<&Author>) -> String {
    author
        .map_or(SETTINGS_KEY, |author| &author.name.0)
        .to_owned()
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = NewKey)]
pub struct KeyInput {
    /// What the audit trail and a broadcast's `created_by` call it.
    name: Name,
    #[schema(min_items = 1)]
    scopes: BTreeSet<Scope>,
    /// It can then send and read only the broadcasts in these.
    categories: Option<BTreeSet<Name>>,
    #[schema(format = DateTime)]
    expires_at: Option<String>,
    /// A broadcast that it sends to a larger audience is sent nothing.
    #[schema(minimum = 1)]
    max_recipients: Option<u64>,
}

impl KeyInput {
    pub fn check(self, now: Time) -> Result<Grant, Invalid> {
        let Self {
            name,
            scopes,
            categories,
            expires_at,
            max_recipients,
        } = self;
        check_ceiling(max_recipients)?;
        let expires_at = expires_at
            .map(|text| parse_instant("expires_at", &text))
            .transpose()?;
        let refuse = |field: &str, detail: &str| Err(Invalid::new("invalid_value", field, detail));
        if name.0 == SETTINGS_KEY {
            let detail = "the name `settings` stands for the keys in the settings; choose another";
            return refuse("name", detail);
        }
        if scopes.is_empty() {
            let detail =
                "give one or more of send, read, register, subscribers, attributes and admin";
            return refuse("scopes", detail);
        }
        if let Some(categories) = &categories {
            if !(1..=MAX_CATEGORIES).contains(&categories.len()) {
                let detail = "name 1 to 200 categories, or leave `categories` out for all";
                return refuse("categories", detail);
            }
            if scopes.contains(&Scope::Admin) {
                let detail = "an `admin` key could make another without the limit; give this one \
                              `send` instead";
                return refuse("categories", detail);
            }
        }
        if expires_at.is_some_and(|expiry| expiry <= now) {
            let detail = "`expires_at` has passed; give a later time, or none";
            return refuse("expires_at", detail);
        }
        let author = Author {
            id: format!("key_{}", uuid::Uuid::now_v7().simple()),
            name,
        };
        Ok(Grant {
            author: Some(author),
            scopes,
            categories,
            expires_at,
            max_recipients,
        })
    }
}

/// A key that was made at run time. Its serialised form is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredKey {
    pub app: String,
    pub hash: KeyHash,
    pub grant: Grant,
    pub created_at: Time,
    /// The hash of the `Idempotency-Key` that it was made with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<String>,
    /// This is stored apart from the rest, since it changes.
    #[serde(skip)]
    pub last_used_at: Option<Time>,
}

impl StoredKey {
    pub fn id(&self) -> &str {
        self.grant.id().unwrap_or_default()
    }
}
