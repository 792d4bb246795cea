//! A subscription's row.

use super::connection::Connection;
use super::values::{Row, Value, values};
use crate::domain::{
    ActivityToken, Attributes, InstallationId, Mutes, Profile, Subscription, SubscriptionKey, Time,
    UserMark, to_json,
};
use crate::store::damage::Salvage;
use crate::store::error::{Result, StoreError};

macro_rules! columns {
    () => {
        r#"key, app, revision, address, "user", topics, locale, timezone, status, inactive_since,
           registered_at, vapid_key, attributes, muted, user_since, last_user, lost_user_at,
           installation"#
    };
}

/// Makes a query of the columns that `subscription` reads. `$from` is what follows `FROM`.
macro_rules! select {
    ($from:literal) => {
        concat!(
            "SELECT ",
            $crate::store::sql::subscription_rows::columns!(),
            " FROM ",
            $from
        )
    };
}

pub(super) use {columns, select};

pub const INSERT: &str = concat!(
    "INSERT INTO subscriptions (",
    columns!(),
    ", activity) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16, ?17,
         ?18, ?19)
     ON CONFLICT DO NOTHING"
);

pub const REPLACE: &str = concat!(
    "UPDATE subscriptions SET app = ?2, revision = ?3, address = ?4, \"user\" = ?5, topics = ?6,
         locale = ?7, timezone = ?8, status = ?9, inactive_since = ?10, registered_at = ?11,
         vapid_key = ?12, attributes = ?13, muted = ?14, user_since = ?15, last_user = ?16,
         lost_user_at = ?17, installation = ?18, activity = ?19",
    " WHERE key = ?1"
);

/// Returns the parameters of `INSERT` and `REPLACE`.
pub fn row_of(subscription: &Subscription) -> [Value<'_>; 19] {
    let profile = &subscription.profile;
    let user_since = subscription.user_since;
    values![
        subscription.key,
        &subscription.app,
        subscription.revision,
        to_json(&subscription.address),
        profile.user.as_ref(),
        to_json(&profile.topics),
        profile.locale.as_ref(),
        profile.timezone.as_ref(),
        <&str>::from(subscription.status),
        subscription.inactive_since,
        subscription.registered_at,
        subscription.vapid_key.as_ref(),
        &profile.attributes.0,
        json_unless_empty(&profile.muted),
        (user_since != subscription.registered_at).then_some(user_since),
        profile.last_user.map(|mark| mark.0),
        subscription.lost_user_at,
        subscription.installation.as_ref().map(|id| &id.0),
        subscription
            .address
            .live_activity()
            .map(ActivityToken::index_key),
    ]
}

pub fn json_unless_empty(mutes: &Mutes) -> Option<String> {
    (!mutes.is_empty()).then(|| to_json(mutes))
}

pub fn subscription(row: &dyn Row) -> Result<Subscription> {
    whole_subscription(row).or_else(|_| salvage(row).map(Subscription::from))
}

fn salvage(row: &dyn Row) -> Result<Salvage> {
    Ok(Salvage {
        key: row.get(0)?,
        app: row.get(1)?,
        revision: row.get(2)?,
        address: row.json(3).ok(),
        user: row.get(4).ok(),
        topics: row.json(5).ok(),
        attributes: row.get(12).ok().map(Attributes),
        muted: row.json(13).ok(),
        last_user: row.get(15).ok().map(UserMark),
        installation: row.get(17).ok().map(InstallationId),
        lost_user_at: row.get(16)?,
    })
}

fn whole_subscription(row: &dyn Row) -> Result<Subscription> {
    let attributes = Attributes(row.get(12)?);
    if !attributes.is_whole() {
        return Err(StoreError::Unreadable("a subscription's attributes".into()));
    }
    let status = row.text(8)?.parse();
    let registered_at = row.get(10)?;
    Ok(Subscription {
        key: row.get(0)?,
        app: row.get(1)?,
        revision: row.get(2)?,
        address: row.json(3)?,
        profile: Profile {
            user: row.get(4)?,
            topics: row.json(5)?,
            locale: row.get(6)?,
            timezone: row.get(7)?,
            attributes,
            muted: row.optional_json(13)?.unwrap_or_default(),
            last_user: row.get::<Option<i32>>(15)?.map(UserMark),
        },
        status: status.map_err(|_| StoreError::Unreadable("a subscription's status".into()))?,
        inactive_since: row.get(9)?,
        registered_at,
        vapid_key: row.get(11)?,
        user_since: row.get::<Option<Time>>(14)?.unwrap_or(registered_at),
        installation: row.get::<Option<String>>(17)?.map(InstallationId),
        lost_user_at: row.get(16)?,
    })
}

/// Returns the subscriptions with these keys, each once and in key order.
pub fn load(connection: &dyn Connection, keys: &[SubscriptionKey]) -> Result<Vec<Subscription>> {
    let mut keys: Vec<_> = keys.iter().map(|key| key.0).collect();
    keys.sort_unstable();
    keys.dedup();
    let sql = select!(
        "(SELECT value FROM json_each(?1)) AS wanted CROSS JOIN subscriptions WHERE key = value"
    );
    let found = connection.rows(sql, &[Value::Integers(keys)], subscription)?;
    Ok(in_key_order(found))
}

/// Sorts rows that mostly are in key order already. The database cannot tell that they are, so an
/// `ORDER BY` would make it sort them itself.
pub fn in_key_order(found: impl IntoIterator<Item = Subscription>) -> Vec<Subscription> {
    let mut found = Vec::from_iter(found);
    found.sort_unstable_by_key(|subscription| subscription.key);
    found.dedup_by_key(|subscription| subscription.key);
    found
}
