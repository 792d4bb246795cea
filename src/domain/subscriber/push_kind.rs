//! An address takes one kind of push. Apple refuses any other, and iOS even ends an app that gets an
//! ordinary push on its VoIP token.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::domain::{Invalid, Name};

/// Its serialised form is stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PushKind {
    Ordinary,
    Voip,
    LiveActivity(ActivityToken),
}

/// What a token of Live Activities is for. Its serialised form is stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum ActivityToken {
    /// It starts activities of this type.
    Type(Name),
    /// It updates and ends this one activity.
    Id(Name),
}

impl ActivityToken {
    /// Returns the text under which a store indexes such tokens.
    pub fn index_key(&self) -> String {
        match self {
            Self::Type(Name(name)) => format!("type/{name}"),
            Self::Id(Name(name)) => format!("id/{name}"),
        }
    }
}

/// It has `type` for a token that starts activities, or `id` for one activity's own token.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ActivityTokenInput {
    /// The name of the app's `ActivityAttributes` type.
    pub r#type: Option<Name>,
    pub id: Option<Name>,
}

impl ActivityTokenInput {
    pub fn check(self) -> Result<ActivityToken, Invalid> {
        match (self.r#type, self.id) {
            (Some(name), None) => Ok(ActivityToken::Type(name)),
            (None, Some(id)) => Ok(ActivityToken::Id(id)),
            _ => {
                let detail = "give either `type`, for a token that starts activities, or `id`, for \
                              one activity's own token";
                Err(Invalid::whole("invalid_live_activity", detail))
            }
        }
    }
}
