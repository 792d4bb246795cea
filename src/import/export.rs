//! Subscriptions out, in the layout that an import reads back whole.

use futures::{Stream, StreamExt};
use serde::Serialize;
use serde_json::value::RawValue;
use std::sync::Arc;

use super::cell;
use super::source::Format;
use crate::directory::Walk;
use crate::domain::{
    Address, BrowserKeys, Channel, Environment, Mutes, Name, Status, Subscription,
};
use crate::store::Result;

/// The byte-order mark makes spreadsheets read it as UTF-8.
const CSV_HEADER: &str = "\u{feff}id,channel,token,fid,endpoint,p256dh,auth,environment,user,topics,locale,\
                          timezone,status,attributes,muted,bundle_id,voip,vapid_key\n";

#[derive(Serialize)]
struct Line<'a> {
    id: String,
    channel: Channel,
    #[serde(skip_serializing_if = "Option::is_none")]
    token: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fid: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    endpoint: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    keys: Option<&'a BrowserKeys>,
    #[serde(skip_serializing_if = "Option::is_none")]
    environment: Option<Environment>,
    user: Option<&'a str>,
    topics: &'a [Name],
    locale: Option<&'a str>,
    timezone: Option<&'a str>,
    status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    attributes: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "Mutes::is_empty")]
    muted: &'a Mutes,
    #[serde(skip_serializing_if = "Option::is_none")]
    bundle_id: Option<&'a str>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    voip: bool,
    /// Only that of an old key, so that an app with another current key can import the rest.
    #[serde(skip_serializing_if = "Option::is_none")]
    vapid_key: Option<&'a str>,
}

impl<'a> Line<'a> {
    fn new(
        Subscription {
            key,
            address,
            profile,
            status,
            vapid_key,
            ..
        }: &'a Subscription,
        old_keys: &[String],
    ) -> Self {
        let (token, fid, endpoint, keys, environment) = match address {
            Address::Token(token) => (Some(token.as_str()), None, None, None, None),
            Address::Fid(fid) => (None, Some(fid.as_str()), None, None, None),
            Address::Browser { endpoint, keys } => {
                (None, None, Some(endpoint.as_str()), Some(keys), None)
            }
            Address::Apns {
                token, environment, ..
            } => (Some(token.as_str()), None, None, None, Some(*environment)),
        };
        Self {
            id: key.to_string(),
            channel: address.channel(),
            token,
            fid,
            endpoint,
            keys,
            environment,
            user: profile.user.as_ref().map(|Name(user)| user.as_str()),
            topics: &profile.topics,
            locale: profile.locale.as_deref(),
            timezone: profile.timezone.as_deref(),
            status: *status,
            attributes: serde_json::from_str(&profile.attributes.0).ok(),
            muted: &profile.muted,
            bundle_id: address.bundle_id(),
            voip: address.is_voip(),
            vapid_key: vapid_key
                .as_ref()
                .filter(|key| old_keys.contains(key))
                .map(String::as_str),
        }
    }

    fn write_csv(&self, table: &mut csv::Writer<&mut Vec<u8>>) -> csv::Result<()> {
        let topics = cell::join_names(self.topics);
        let muted = cell::join_names(self.muted);
        let cells = [
            Some(self.id.as_str()),
            Some(self.channel.name()),
            self.token,
            self.fid,
            self.endpoint,
            self.keys.map(|keys| keys.p256dh.as_str()),
            self.keys.map(|keys| keys.auth.as_str()),
            self.environment.map(Environment::name),
            self.user,
            Some(&topics),
            self.locale,
            self.timezone,
            Some(self.status.into()),
            self.attributes.map(RawValue::get),
            Some(&muted),
            self.bundle_id,
            self.voip.then_some("true"),
            self.vapid_key,
        ];
        table.write_record(
            cells
                .map(|text| cell::write(text.unwrap_or_default()))
                .iter()
                .map(|text| text.as_bytes()),
        )
    }
}

pub(super) fn write(
    subscriptions: &[Subscription],
    old_keys: &[String],
    format: Format,
) -> Vec<u8> {
    let mut bytes = Vec::new();
    // What is left of a damaged record would be imported as the whole.
    let lines = subscriptions
        .iter()
        .filter(|one| one.status != Status::Damaged)
        .map(|one| Line::new(one, old_keys));
    let infallible = "plain text can be written to memory";
    match format {
        Format::Csv => {
            let mut table = csv::Writer::from_writer(&mut bytes);
            lines.for_each(|line| line.write_csv(&mut table).expect(infallible));
        }
        Format::JsonLines | Format::Json => lines.for_each(|line| {
            serde_json::to_writer(&mut bytes, &line).expect(infallible);
            bytes.push(b'\n');
        }),
    }
    bytes
}

pub(super) fn opening(format: Format) -> Vec<u8> {
    if format == Format::Csv {
        CSV_HEADER.into()
    } else {
        Vec::new()
    }
}

/// `old_keys` are the fingerprints of `webpush.old_keys`.
pub fn export(
    walk: Walk,
    old_keys: Arc<[String]>,
    format: Format,
) -> impl Stream<Item = Result<Vec<u8>>> {
    let pages =
        futures::stream::try_unfold((walk, old_keys), move |(mut walk, old_keys)| async move {
            if walk.is_done() {
                return Ok(None);
            }
            Ok(Some((
                write(&walk.step().await?, &old_keys, format),
                (walk, old_keys),
            )))
        });
    futures::stream::iter([Ok(opening(format))]).chain(pages)
}
