//! What the doctor reports.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr, ToSchema)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Level {
    Ok,
    /// Not configured, which may be meant.
    Off,
    Warning,
    Failed,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Check {
    pub name: String,
    pub level: Level,
    pub detail: String,
    pub cure: Option<String>,
}

impl Check {
    pub(super) fn new(name: &str, level: Level, detail: impl Into<String>) -> Self {
        Self {
            name: name.to_owned(),
            level,
            detail: detail.into(),
            cure: None,
        }
    }

    pub(super) fn with_cure(self, cure: impl Into<String>) -> Self {
        Self {
            cure: Some(cure.into()),
            ..self
        }
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Diagnosis {
    /// No check failed.
    pub ok: bool,
    pub checks: Vec<Check>,
}
