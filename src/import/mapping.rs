//! An import's `map`: which of a file's own columns or nested members hold a row's parts.

use super::columns::{self, ADDRESS_NAMES, Column, MUTED_IN_TABLE, Subject, place_of};
use crate::domain::{Invalid, excerpt};

const PARTS: &str = "channel token fid endpoint identifier keys p256dh auth environment user \
                     topics muted locale timezone status active bundle_id voip vapid_key \
                     live_activity";
const SHOWN_NAMES: usize = 12;

#[derive(Clone, Default)]
pub struct Mapping {
    pub subject: Subject,
    /// Each part with its source.
    pairs: Vec<(Column, String)>,
}

impl Mapping {
    pub fn new(subject: Subject, text: &str) -> Result<Self, Invalid> {
        let refuse = |detail: String| Invalid::new("invalid_parameter", "map", detail);
        let mut pairs: Vec<(Column, String)> = Vec::new();
        for pair in text.split(',').filter(|pair| !pair.trim().is_empty()) {
            let split = pair
                .split_once([':', '='])
                .map(|(part, source)| (part.trim(), source.trim()));
            let Some((part, source)) = split.filter(|(_, source)| !source.is_empty()) else {
                return Err(refuse(format!(
                    "`map` takes pairs such as token:deviceToken,user:owner.id, not `{}`",
                    excerpt(pair)
                )));
            };
            let parts = match columns::named(part).filter(|column| *column != Column::Unneeded) {
                column if subject == Subject::Users && column != Some(Column::User) => {
                    return Err(refuse(
                        "for users, `map` names only `user`, as in user:customer_id".into(),
                    ));
                }
                Some(column) => vec![(column, source.to_owned())],
                None if part == "keys" => keys_in(source).into(),
                None => {
                    let part = excerpt(part);
                    let parts = PARTS.replace(' ', ", ");
                    return Err(refuse(format!(
                        "`map` names `{part}`; put one of these before the colon: {parts}"
                    )));
                }
            };
            let is_repeated = pairs
                .iter()
                .any(|(earlier, _)| parts.iter().any(|(column, _)| column == earlier));
            if is_repeated {
                return Err(refuse(format!(
                    "`map` has `{part}` twice; give each part one source"
                )));
            }
            pairs.extend(parts);
        }
        Ok(Self { subject, pairs })
    }
}

fn keys_in(source: &str) -> [(Column, String); 2] {
    [
        (Column::P256dh, format!("{source}.p256dh")),
        (Column::Auth, format!("{source}.auth")),
    ]
}

/// Returns `name` without `parent` and its dot, if it begins with them.
fn inside<'a>(parent: &str, name: &'a str) -> &'a str {
    name.strip_prefix(parent)
        .and_then(|rest| rest.strip_prefix('.'))
        .unwrap_or(name)
}

impl Mapping {
    /// Returns the part that each of a file's names holds, if any. A source may begin with the
    /// `wrapper`'s name.
    pub fn identify(&self, names: &[impl AsRef<str>], wrapper: &str) -> Vec<Option<Column>> {
        if self.subject == Subject::Users {
            let user = self
                .pairs
                .first()
                .map_or("user", |(_, source)| inside(wrapper, source));
            return columns::identify_for_users(names, user);
        }
        if self.pairs.is_empty() {
            return columns::identify(names);
        }
        let mut columns = columns::identify(&self.usual_names(names, wrapper));
        let mapped: Vec<_> = self.pairs.iter().map(|(column, _)| Some(*column)).collect();
        let maps_address = columns::has_address(&mapped);
        // A column with a usual name gives way to the one that `map` names for the same part.
        for column in &mut columns {
            column.take_if(|usual| {
                mapped.contains(&Some(*usual)) || (maps_address && usual.is_token())
            });
        }
        for (column, source) in &self.pairs {
            let within = inside(wrapper, source);
            let place = place_of(names, source).or_else(|| place_of(names, within));
            if let Some(place) = place
                && !columns.contains(&Some(*column))
            {
                columns[place] = Some(*column);
            }
        }
        columns
    }

    /// In a table of users, each other column is an attribute.
    pub fn identify_header(&self, names: &[impl AsRef<str>]) -> Vec<Option<Column>> {
        let mut columns = self.identify(names, "");
        if self.subject != Subject::Users {
            return columns;
        }
        for (column, name) in columns.iter_mut().zip(names) {
            if *column != Some(Column::User) && !name.as_ref().is_empty() {
                *column = Some(if name.as_ref() == MUTED_IN_TABLE {
                    Column::Muted
                } else {
                    Column::Attribute
                });
            }
        }
        columns
    }

    /// Returns true if `columns` tell whom a row is about: by an address, or in a file of users by
    /// the user.
    pub fn has_key(&self, columns: &[Option<Column>]) -> bool {
        match self.subject {
            Subject::Subscriptions => columns::has_address(columns),
            Subject::Users => columns.contains(&Some(Column::User)),
        }
    }

    /// Returns the names as a file without `map` would have them: the members beside the address
    /// count as the row's own, and a table of OneSignal's is still one if its `identifier` is
    /// called something else.
    fn usual_names<'a>(&self, names: &'a [impl AsRef<str>], wrapper: &str) -> Vec<&'a str> {
        let address = self
            .pairs
            .iter()
            .find(|(column, _)| columns::has_address(&[Some(*column)]));
        let address = address.map_or("", |(_, source)| inside(wrapper, source));
        let parent = address.rsplit_once('.').map_or("", |(parent, _)| parent);
        let is_onesignal = names
            .iter()
            .any(|name| inside(parent, name.as_ref()) == "notification_types");
        let usual = |name: &'a str| {
            if is_onesignal && name == address {
                "identifier"
            } else {
                inside(parent, name)
            }
        };
        names.iter().map(|name| usual(name.as_ref())).collect()
    }

    /// Returns the sources that none of `columns` stands for.
    pub fn missing<'a>(&'a self, columns: &[Option<Column>]) -> impl Iterator<Item = &'a str> {
        self.pairs
            .iter()
            .filter(|(column, _)| !columns.contains(&Some(*column)))
            .map(|(_, source)| source.as_str())
    }

    /// Returns true if `name` is a member of an object that stands where a part's plain value
    /// should.
    pub fn is_inside_a_value(&self, name: &str, columns: &[Option<Column>]) -> bool {
        let is_under = |source: &str| {
            name.strip_prefix(source)
                .is_some_and(|rest| rest.starts_with('.'))
        };
        let is_usual_part = |(parent, _)| {
            let part =
                columns::named(parent).filter(|part| [Column::User, Column::Topics].contains(part));
            part.is_some_and(|part| !columns.contains(&Some(part)))
        };
        self.missing(columns).any(is_under) || name.split_once('.').is_some_and(is_usual_part)
    }

    pub fn not_plain(name: &str) -> Invalid {
        let name = excerpt(name);
        let detail = format!(
            "an object stands where a plain value is needed; name its member in `map`, such as \
             `{name}`"
        );
        Invalid::whole("invalid_value", detail)
    }

    /// Builds the error for `holder`, a row or a line that has `names` and no key among them.
    pub fn no_key<'a>(&self, holder: &str, names: impl Iterator<Item = &'a str>) -> Invalid {
        let mut shown: Vec<_> = names
            .take(SHOWN_NAMES + 1)
            .map(|name| format!("`{:.40}`", excerpt(name)))
            .collect();
        if let Some(excess) = shown.get_mut(SHOWN_NAMES) {
            *excess = "…".into();
        }
        let (code, key, usual, part, example) = match self.subject {
            Subject::Subscriptions => (
                "address_required",
                "address",
                ADDRESS_NAMES,
                "token",
                "deviceToken",
            ),
            Subject::Users => ("user_required", "user", "`user`", "user", "customer_id"),
        };
        let place = if self.pairs.is_empty() {
            usual
        } else {
            "the place that `map` names"
        };
        let shown = if shown.is_empty() {
            "nothing".to_owned()
        } else {
            shown.join(", ")
        };
        let detail = format!(
            "{holder} has no {key} in {place}. It has {shown}; say which holds the {key} with \
             `map`, such as map={part}:{example} (--map {part}={example})"
        );
        Invalid::whole(code, detail)
    }
}
