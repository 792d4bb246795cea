//! The names by which Fanfare, OneSignal, ntfy, Laravel and django-push-notifications call a
//! subscription's parts.

/// What a file's rows are.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Subject {
    #[default]
    Subscriptions,
    Users,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumCount)]
pub enum Column {
    Channel,
    Token,
    Fid,
    Endpoint,
    /// A token or an endpoint.
    Identifier,
    P256dh,
    Auth,
    Environment,
    BundleId,
    Voip,
    LiveActivity,
    VapidKey,
    User,
    /// The table that the user's id is from. Ids of two tables would make one user of two people.
    UserModel,
    Topics,
    Muted,
    AddMuted,
    RemoveMuted,
    Locale,
    Timezone,
    Status,
    Active,
    DeviceType,
    InvalidIdentifier,
    /// This is above zero while the reader takes notifications.
    NotificationTypes,
    Tags,
    /// All of a row's attributes, as a JSON object.
    Attributes,
    /// One attribute. A row may have many such columns.
    Attribute,
    /// A column that is known, but that Fanfare has no use for.
    Unneeded,
}

/// Where a file has two names for one part, the earlier counts and the other is reported as
/// ignored.
const NAMES: [(&str, Column); 40] = [
    ("channel", Column::Channel),
    ("token", Column::Token),
    ("fid", Column::Fid),
    ("endpoint", Column::Endpoint),
    ("identifier", Column::Identifier),
    ("registration_id", Column::Identifier),
    ("p256dh", Column::P256dh),
    ("keys.p256dh", Column::P256dh),
    ("web_p256", Column::P256dh),
    ("key_p256dh", Column::P256dh),
    ("public_key", Column::P256dh),
    ("auth", Column::Auth),
    ("keys.auth", Column::Auth),
    ("web_auth", Column::Auth),
    ("key_auth", Column::Auth),
    ("auth_token", Column::Auth),
    ("environment", Column::Environment),
    ("bundle_id", Column::BundleId),
    ("voip", Column::Voip),
    ("live_activity", Column::LiveActivity),
    ("vapid_key", Column::VapidKey),
    ("user", Column::User),
    ("external_user_id", Column::User),
    ("user_id", Column::User),
    ("subscribable_id", Column::User),
    ("subscribable_type", Column::UserModel),
    ("topics", Column::Topics),
    ("attributes", Column::Attributes),
    ("muted", Column::Muted),
    ("locale", Column::Locale),
    ("timezone_id", Column::Timezone),
    ("timezone", Column::Timezone),
    ("status", Column::Status),
    ("active", Column::Active),
    ("language", Column::Locale),
    ("device_type", Column::DeviceType),
    ("invalid_identifier", Column::InvalidIdentifier),
    ("notification_types", Column::NotificationTypes),
    ("tags", Column::Tags),
    ("content_encoding", Column::Unneeded),
];
/// These names are too common to be read in any file but OneSignal's.
const ONESIGNAL_ONLY: [&str; 5] = [
    "language",
    "device_type",
    "invalid_identifier",
    "notification_types",
    "tags",
];

/// The column of mutes in a table of users, where any other name is an attribute's.
pub const MUTED_IN_TABLE: &str = "$muted";
pub const ADDRESS_NAMES: &str = "`token`, `fid`, `endpoint`, `identifier` or `registration_id`";

impl Column {
    /// Returns true for the parts that hold a token. In a file that needs `map`, a member with such
    /// a name may be some unrelated token or id.
    pub fn is_token(self) -> bool {
        matches!(self, Self::Token | Self::Fid | Self::Identifier)
    }
}

pub fn named(name: &str) -> Option<Column> {
    NAMES
        .iter()
        .find(|(known, _)| known.eq_ignore_ascii_case(name))
        .map(|(_, column)| *column)
}

/// Returns the attribute that a `Column::Attribute` of this name holds. Analytics tools put a `$`
/// before their own names.
pub fn attribute_in(name: &str) -> &str {
    let own = name
        .strip_prefix("attributes.")
        .or(name.split_once(".attributes.").map(|(_, own)| own))
        .unwrap_or(name);
    own.strip_prefix('$').unwrap_or(own)
}

/// Returns true if a user's cell may be the label of a spreadsheet's row of sums.
pub fn is_label_of_sums(cell: &str) -> bool {
    const LABELS: &str = "total totals subtotal sum summe gesamt gesamtsumme gesamtergebnis \
                          ergebnis totale totaal eindtotaal suma all 合計 総計 总计 합계 총합계 Итого";
    const SECOND_WORDS: [&str; 4] = [" général", " general", " Geral", " complessivo"];
    let word = cell.trim().trim_end_matches(':');
    let word = word.strip_prefix("Grand ").unwrap_or(word);
    let word = SECOND_WORDS
        .iter()
        .find_map(|second| word.strip_suffix(second))
        .unwrap_or(word);
    LABELS
        .split(' ')
        .any(|label| label.eq_ignore_ascii_case(word))
}

fn attribute_columns(names: &[impl AsRef<str>]) -> Vec<Option<Column>> {
    names
        .iter()
        .map(|name| {
            name.as_ref()
                .starts_with("attributes.")
                .then_some(Column::Attribute)
        })
        .collect()
}

/// Does for a file of users what `identify` does for subscriptions. `user` is the name of the
/// user's own column.
pub fn identify_for_users(names: &[impl AsRef<str>], user: &str) -> Vec<Option<Column>> {
    let mut columns = attribute_columns(names);
    let parts = [
        ("muted", Column::Muted),
        ("add_muted", Column::AddMuted),
        ("remove_muted", Column::RemoveMuted),
        ("attributes", Column::Attributes),
        (user, Column::User),
    ];
    for (wanted, column) in parts {
        if let Some(place) = place_of(names, wanted) {
            columns[place] = Some(column);
        }
    }
    columns
}

pub fn place_of(names: &[impl AsRef<str>], wanted: &str) -> Option<usize> {
    let exact = names.iter().position(|name| name.as_ref() == wanted);
    exact.or_else(|| {
        names
            .iter()
            .position(|name| name.as_ref().trim().eq_ignore_ascii_case(wanted))
    })
}

/// Returns the part that each of a file's names holds, if any.
pub fn identify(names: &[impl AsRef<str>]) -> Vec<Option<Column>> {
    let trimmed = Vec::from_iter(names.iter().map(|name| name.as_ref().trim()));
    let place = |wanted: &str| {
        trimmed
            .iter()
            .position(|name| name.eq_ignore_ascii_case(wanted))
    };
    let has_own_address = ["token", "fid", "endpoint"]
        .into_iter()
        .any(|name| place(name).is_some());
    let is_onesignal = !has_own_address && place("identifier").is_some();
    let mut columns = attribute_columns(names);
    for (name, column) in NAMES {
        let means_something_else = match name {
            // OneSignal's `timezone` is an offset in seconds, not a zone's name.
            "timezone" => is_onesignal,
            "identifier" | "registration_id" => has_own_address,
            _ => !is_onesignal && ONESIGNAL_ONLY.contains(&name),
        };
        if means_something_else || columns.contains(&Some(column)) {
            continue;
        }
        if let Some(place) = place(name) {
            columns[place] = Some(column);
        }
    }
    columns
}

pub fn has_address(columns: &[Option<Column>]) -> bool {
    columns
        .iter()
        .flatten()
        .any(|column| column.is_token() || *column == Column::Endpoint)
}
