//! The report that tells what became of a file's rows.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::directory::Registered;
use crate::domain::{DeclaredType, Invalid, Warning};

const MAX_LISTED: usize = 1000;
const MAX_IGNORED: usize = 100;

#[derive(Default, Serialize, Deserialize, ToSchema)]
#[schema(as = ImportReport)]
pub struct Report {
    pub created: u64,
    pub updated: u64,
    /// The part of `updated` that had been `gone` or `invalid`, and is active again.
    #[serde(default)]
    pub revived: u64,
    /// Known addresses, or users, that were left alone.
    pub skipped: u64,
    pub rejected: u64,
    /// Columns and members that were not used, up to 100.
    pub ignored: BTreeSet<String>,
    /// The type that each column of attributes, and each of OneSignal's tags, was read as.
    #[serde(default)]
    #[schema(required)]
    pub types: BTreeMap<String, DeclaredType>,
    /// The first 1,000 rejected rows, each with its reason.
    pub errors: Vec<RowError>,
    /// The first 1,000 warnings about rows that were not rejected.
    #[serde(default)]
    pub warnings: Vec<RowError>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct RowError {
    /// The row's line, counted from 1. In a JSON array, it is the element's place.
    pub line: u64,
    pub code: String,
    pub detail: String,
}

impl Report {
    pub(super) fn count(&mut self, line: u64, registered: Registered) {
        if registered == Registered::Stale {
            let detail = "the device has another user, or has logged out, so the row may be out \
                          of date and is skipped; to give the device this user, register it";
            self.warn(line, Warning::new("other_user", "user", detail));
        }
        match registered {
            Registered::Created => self.created += 1,
            Registered::Updated => self.updated += 1,
            Registered::Revived => {
                self.updated += 1;
                self.revived += 1;
            }
            Registered::Skipped | Registered::Stale => self.skipped += 1,
        }
    }

    /// Adds what reading the file found to what storing its rows did.
    pub(super) fn with_reading(mut self, reading: Self) -> Self {
        let Self {
            rejected,
            ignored,
            errors,
            warnings,
            types,
            ..
        } = reading;
        self.errors.extend(errors);
        self.errors.sort_by_key(|error| error.line);
        self.errors.truncate(MAX_LISTED);
        self.warnings.extend(warnings);
        self.warnings.sort_by_key(|warning| warning.line);
        self.warnings.truncate(MAX_LISTED);
        Self {
            rejected: self.rejected + rejected,
            ignored,
            types,
            ..self
        }
    }

    /// The remarks are about whole columns, so they come first.
    pub(super) fn describe_columns(
        &mut self,
        types: BTreeMap<String, DeclaredType>,
        remarks: impl Iterator<Item = Warning>,
    ) {
        self.types = types;
        let remarks = remarks.map(|Warning { code, detail, .. }| RowError {
            line: 1,
            code,
            detail,
        });
        self.warnings.splice(0..0, remarks);
    }

    pub(super) fn ignore(&mut self, name: &str) {
        if self.ignored.len() < MAX_IGNORED && !self.ignored.contains(name) {
            self.ignored.insert(name.chars().take(100).collect());
        }
    }

    pub(super) fn reject(&mut self, line: u64, Invalid { code, detail, .. }: Invalid) {
        self.rejected += 1;
        if self.errors.len() < MAX_LISTED {
            self.errors.push(RowError {
                line,
                code: code.into(),
                detail,
            });
        }
    }

    pub(super) fn warn(&mut self, line: u64, Warning { code, detail, .. }: Warning) {
        if self.warnings.len() < MAX_LISTED {
            self.warnings.push(RowError { line, code, detail });
        }
    }
}
