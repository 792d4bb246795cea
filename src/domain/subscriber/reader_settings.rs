//! The language and the time zone that count for a device. Its user's attributes may say either.

use std::sync::LazyLock;

use serde_json::Value;

use super::attribute_names::AttributeNames;
use super::attributes::Attributes;
use super::subscription::Profile;
use super::zone::zone_named;
use crate::domain::message::locale::is_language_tag;

/// Spreadsheets and warehouses often capitalise their columns' names.
const LOCALE_NAMES: [&str; 6] = [
    "locale", "Locale", "LOCALE", "language", "Language", "LANGUAGE",
];
const TIMEZONE_NAMES: [&str; 3] = ["timezone", "Timezone", "TIMEZONE"];

static NAMES: LazyLock<AttributeNames> =
    LazyLock::new(|| AttributeNames::new(LOCALE_NAMES.into_iter().chain(TIMEZONE_NAMES)));

/// The first of the user's attributes with these names that is usable.
fn first_usable(
    of_user: &Attributes,
    names: &[&str],
    is_usable: impl Fn(&str) -> bool,
) -> Option<String> {
    if of_user.is_empty() {
        return None;
    }
    let values = NAMES.pick([of_user]);
    let texts = names.iter().filter_map(|name| {
        values[NAMES.place_of(name)?]
            .as_ref()
            .and_then(Value::as_str)
    });
    texts
        .map(str::trim)
        .find(|text| is_usable(text))
        .map(str::to_owned)
}

impl Profile {
    /// People choose their language in the app, so the user's locale takes precedence over the
    /// device's.
    pub fn locale_with(&self, of_user: &Attributes) -> Option<String> {
        first_usable(of_user, &LOCALE_NAMES, is_language_tag).or_else(|| self.locale.clone())
    }

    /// People travel, so the device's time zone takes precedence over the user's.
    pub fn timezone_with(&self, of_user: &Attributes) -> Option<String> {
        self.timezone
            .clone()
            .or_else(|| first_usable(of_user, &TIMEZONE_NAMES, |name| zone_named(name).is_some()))
    }
}
