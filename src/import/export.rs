//! Exports subscriptions, in a layout that an import reads back without loss.

use futures::{Stream, StreamExt};
use serde::Serialize;
use serde_json::value::RawValue;
use std::sync::Arc;

use super::cell;
use super::source::Format;
use crate::directory::Walk;
use crate::domain::{
    ActivityToken, Address, BrowserKeys, Channel, Environment, Mutes, Name, Status, Subscription,
    to_json,
};
use crate::store::Result;

/// The byte-order mark makes spreadsheets read it as UTF-8.
const CSV_HEADER: &str = "\u{feff}id,channel,token,fid,endpoint,p256dh,auth,environment,user,\
                          topics,locale,timezone,status,attributes,muted,bundle_id,voip,\
                          vapid_key,live_activity\n";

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
    /// Only an old key is named, so that an app with another current key can import the rest.
    #[serde(skip_serializing_if = "Option::is_none")]
    vapid_key: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    live_activity: Option<&'a ActivityToken>,
}

impl<'a> Line<'a> {
    fn new(subscription: &'a Subscription, old_keys: &[String]) -> Self {
        let Subscription {
            key,
            address,
            profile,
            status,
            vapid_key,
            ..
        } = subscription;
        let mut line = Self {
            id: key.to_string(),
            channel: address.channel(),
            token: None,
            fid: None,
            endpoint: None,
            keys: None,
            environment: None,
            user: profile.user.as_ref().map(|Name(user)| user.as_str()),
            topics: &profile.topics,
            locale: profile.locale.as_deref(),
            timezone: profile.timezone.as_deref(),
            status: *status,
            attributes: serde_json::from_str(&profile.attributes.0).ok(),
            muted: &profile.muted,
            bundle_id: address.bundle_id(),
            voip: address.is_voip(),
            live_activity: address.live_activity(),
            vapid_key: vapid_key
                .as_ref()
                .filter(|key| old_keys.contains(key))
                .map(String::as_str),
        };
        match address {
            Address::Token(token) => line.token = Some(token.as_str()),
            Address::Fid(fid) => line.fid = Some(fid.as_str()),
            Address::Browser { endpoint, keys } => {
                line.endpoint = Some(endpoint.as_str());
                line.keys = Some(keys);
            }
            Address::Apns {
                token, environment, ..
            } => {
                line.token = Some(token.as_str());
                line.environment = Some(*environment);
            }
        }
        line
    }

    fn write_csv(&self, table: &mut csv::Writer<&mut Vec<u8>>) -> csv::Result<()> {
        let topics = cell::join_names(self.topics);
        let muted = cell::join_names(self.muted);
        let live_activity = self.live_activity.as_ref().map(to_json);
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
            live_activity.as_deref(),
        ];
        let cells = cells.map(|text| cell::write(text.unwrap_or_default()));
        table.write_record(cells.iter().map(|text| text.as_bytes()))
    }
}

pub(super) fn write(
    subscriptions: &[Subscription],
    old_keys: &[String],
    format: Format,
) -> Vec<u8> {
    let mut bytes = Vec::new();
    // Damaged records are left out, since an import would take what is left of one for the whole.
    let lines = subscriptions
        .iter()
        .filter(|subscription| subscription.status != Status::Damaged)
        .map(|subscription| Line::new(subscription, old_keys));
    let infallible = "plain text can be written to memory";
    match format {
        Format::Csv => {
            let mut table = csv::Writer::from_writer(&mut bytes);
            for line in lines {
                line.write_csv(&mut table).expect(infallible);
            }
        }
        Format::JsonLines | Format::Json => {
            for line in lines {
                serde_json::to_writer(&mut bytes, &line).expect(infallible);
                bytes.push(b'\n');
            }
        }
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
            let page = walk.step().await?;
            let bytes = write(&page, &old_keys, format);
            Ok(Some((bytes, (walk, old_keys))))
        });
    futures::stream::iter([Ok(opening(format))]).chain(pages)
}
