//! Registering and changing a subscription: the input, its checks, and what it does to the stored
//! one.

use std::sync::Arc;

use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::address::{Address, BrowserKeys, Environment};
use super::attributes::{AttributeChanges, Attributes};
use super::locator::Locator;
use super::mutes::MuteChanges;
use super::push_kind::ActivityTokenInput;
use super::subscription::{Profile, Status, Subscription, SubscriptionKey, distinct_topics};
use super::user::check_user;
use super::zone::find_timezone;
use crate::domain::{Channel, Invalid, Name, PushHosts, Time, Variables, Warning, present};

const MAX_LOCALE_BYTES: usize = 64;

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct KeysInput {
    pub p256dh: String,
    pub auth: String,
}

/// One of `token`, `fid` and `endpoint`, with what is known of the device. A browser's own JSON is
/// one as it stands.
#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Registration)]
pub struct RegistrationInput {
    pub channel: Option<Channel>,
    pub token: Option<String>,
    pub fid: Option<String>,
    pub endpoint: Option<String>,
    pub keys: Option<KeysInput>,
    /// Accepted because browsers send it. Only the push service's answer ends a subscription.
    #[serde(rename = "expirationTime")]
    pub expiration_time: Option<f64>,
    pub environment: Option<Environment>,
    /// For an APNs token of one of `apns.extra_topics`.
    pub bundle_id: Option<String>,
    /// It is a PushKit token. Such tokens alone get the broadcasts whose `apns-push-type` is
    /// `voip`, and get no others.
    pub voip: Option<bool>,
    /// It is an APNs token of Live Activities. Such tokens get only the broadcasts that have a
    /// `live_activity`.
    pub live_activity: Option<ActivityTokenInput>,
    /// For a browser that subscribed under one of `webpush.old_keys`: that key's public key.
    pub vapid_key: Option<String>,
    pub user: Option<Name>,
    pub topics: Option<Vec<Name>>,
    pub add_topics: Option<Vec<Name>>,
    pub remove_topics: Option<Vec<Name>>,
    /// Categories that it is not sent.
    pub muted: Option<Vec<Name>>,
    pub add_muted: Option<Vec<Name>>,
    pub remove_muted: Option<Vec<Name>>,
    /// Merged over the subscription's own; null removes one.
    #[schema(value_type = Option<BTreeMap<String, Value>>)]
    pub attributes: Option<AttributeChanges>,
    pub locale: Option<String>,
    pub timezone: Option<String>,
    #[schema(no_recursion)]
    pub previous: Option<Previous>,
    /// Only for one of `audience.recipients`: its values for the templates.
    #[schema(value_type = Option<BTreeMap<String, Value>>)]
    pub variables: Option<Variables>,
}

/// The address that a device had before: an object like a registration's, or bare text on the same
/// channel.
#[derive(Clone, Serialize, ToSchema)]
#[serde(untagged)]
pub enum Previous {
    Text(String),
    Address(Box<RegistrationInput>),
}

// Serde's untagged reader would hide which member of the object is wrong.
impl<'de> Deserialize<'de> for Previous {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(PreviousVisitor)
    }
}

struct PreviousVisitor;

impl<'de> Visitor<'de> for PreviousVisitor {
    type Value = Previous;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("an address, as text or as an object")
    }

    fn visit_str<E>(self, text: &str) -> Result<Previous, E> {
        Ok(Previous::Text(text.to_owned()))
    }

    fn visit_map<A: MapAccess<'de>>(self, members: A) -> Result<Previous, A::Error> {
        Deserialize::deserialize(MapAccessDeserializer::new(members)).map(Previous::Address)
    }
}

impl RegistrationInput {
    pub fn locator(&self) -> Result<Locator, Invalid> {
        let (field, text, implied) = match (&self.token, &self.fid, &self.endpoint) {
            (Some(token), None, None) => ("token", token, None),
            (None, Some(fid), None) => ("fid", fid, Some(Channel::Fcm)),
            (None, None, Some(endpoint)) => ("endpoint", endpoint, Some(Channel::WebPush)),
            _ => {
                return Err(Invalid::new(
                    "address_required",
                    "token",
                    "give exactly one of `token`, `fid` and `endpoint`",
                ));
            }
        };
        let channel = self.channel.or(implied).ok_or_else(|| {
            Invalid::new(
                "channel_required",
                "channel",
                "a token does not tell its channel; give `channel`: fcm or apns",
            )
        })?;
        let is_mismatch = match implied {
            Some(implied) => implied != channel,
            None => channel == Channel::WebPush,
        };
        if is_mismatch {
            let detail = format!(
                "`{field}` is not an address on the channel {}; correct one of them",
                channel.name()
            );
            return Err(Invalid::new("channel_mismatch", "channel", detail));
        }
        Locator::new(channel, field, text)
    }

    fn address(&self, locator: &Locator, hosts: &PushHosts) -> Result<Address, Invalid> {
        let Locator { channel, text, .. } = locator.clone();
        let stray = |field: &str, owner: &str| {
            Err(Invalid::new(
                "channel_mismatch",
                field,
                format!("only {owner} has `{field}`; leave it out"),
            ))
        };
        match (channel, &self.keys) {
            (Channel::Fcm | Channel::WebPush, _) if self.environment.is_some() => {
                stray("environment", "an APNs token")
            }
            (Channel::Fcm | Channel::WebPush, _) if self.bundle_id.is_some() => {
                stray("bundle_id", "an APNs token")
            }
            (Channel::Fcm | Channel::WebPush, _) if self.voip == Some(true) => {
                stray("voip", "an APNs token")
            }
            (Channel::Fcm | Channel::WebPush, _) if self.live_activity.is_some() => {
                stray("live_activity", "an APNs token")
            }
            (Channel::Apns, _) if self.live_activity.is_some() && self.voip == Some(true) => {
                stray("live_activity", "a token without `voip`")
            }
            (Channel::Fcm | Channel::Apns, _) if self.vapid_key.is_some() => {
                stray("vapid_key", "a browser's endpoint")
            }
            (Channel::Fcm | Channel::Apns, Some(_)) => stray("keys", "a browser's endpoint"),
            (Channel::Fcm, None) if self.fid.is_some() => Ok(Address::Fid(text)),
            (Channel::Fcm, None) => Ok(Address::Token(text)),
            (Channel::Apns, None) => Ok(Address::Apns {
                token: text,
                environment: self.environment.unwrap_or_default(),
                bundle_id: self
                    .bundle_id
                    .as_ref()
                    .map(|id| hosts.identities.check_bundle_id(id))
                    .transpose()?,
                voip: self.voip == Some(true),
                live_activity: match self.live_activity.clone() {
                    Some(given) => Some(Box::new(given.check().map_err(in_live_activity)?)),
                    None => None,
                },
            }),
            (Channel::WebPush, Some(keys)) => {
                hosts.check(&text)?;
                Ok(Address::Browser {
                    endpoint: text,
                    keys: BrowserKeys::new(&keys.p256dh, &keys.auth)?,
                })
            }
            (Channel::WebPush, None) => Err(Invalid::new(
                "keys_required",
                "keys",
                "a browser's endpoint needs `keys`, with `p256dh` and `auth`",
            )),
        }
    }

    pub fn check(self, hosts: &PushHosts) -> Result<Registration, Invalid> {
        if let Some(token) = &self.token {
            refuse_expo_token(token)?;
        }
        let locator = self.locator()?;
        let address = self.address(&locator, hosts)?;
        if self.variables.is_some() {
            let detail = "`variables` belong to one broadcast; a subscription has `attributes`";
            return Err(Invalid::new("unknown_member", "variables", detail));
        }
        if let Some(user) = &self.user {
            check_user("user", user)?;
        }
        let mut warnings = Vec::new();
        // A device cannot choose how its system spells its locale and time zone, so an unusable one
        // is only a warning.
        let locale = keep_if_usable(self.locale, check_locale, &mut warnings);
        let timezone = keep_if_usable(self.timezone, check_timezone, &mut warnings);
        let previous = match self.previous {
            None => None,
            Some(Previous::Text(text)) => Some(Locator::new(address.channel(), "previous", &text)?),
            Some(Previous::Address(mut input)) => {
                if input.token.is_some() {
                    input.channel.get_or_insert(address.channel());
                }
                let earlier = input
                    .locator()
                    .map_err(|invalid| invalid.within("previous"))?;
                Some(earlier)
            }
        };
        Ok(Registration {
            locator,
            address,
            environment_given: self.environment.is_some(),
            voip_given: self.voip.is_some(),
            keeps_live_activity: self.live_activity.is_none() && self.voip != Some(true),
            logs_out: false,
            vapid_key: self
                .vapid_key
                .map(|key| hosts.identities.check_vapid_key(&key))
                .transpose()?,
            user: self.user,
            topics: self.topics.map(distinct_topics).transpose()?,
            add_topics: self.add_topics.unwrap_or_default(),
            remove_topics: self.remove_topics.unwrap_or_default(),
            mutes: MuteChanges::new(self.muted, self.add_muted, self.remove_muted),
            attributes: self.attributes.unwrap_or_default().check()?,
            locale,
            timezone,
            status: Status::Active,
            previous,
            warnings,
        })
    }
}

fn in_live_activity(invalid: Invalid) -> Invalid {
    invalid.within("live_activity")
}

fn refuse_expo_token(token: &str) -> Result<(), Invalid> {
    if token.starts_with("ExponentPushToken[") || token.starts_with("ExpoPushToken[") {
        let detail = "an Expo token works only through Expo's own relay; register the device's \
                      native token, which `getDevicePushTokenAsync()` gives";
        return Err(Invalid::new("invalid_address", "token", detail));
    }
    Ok(())
}

/// Returns `text` if it passes `check`, and otherwise adds a warning that it was left out.
fn keep_if_usable(
    text: Option<String>,
    check: fn(&str) -> Result<(), Invalid>,
    warnings: &mut Vec<Warning>,
) -> Option<String> {
    let text = text?;
    let Err(invalid) = check(&text) else {
        return Some(text);
    };
    warnings.push(Warning {
        code: invalid.code.into(),
        field: invalid.field,
        detail: format!("{}. It was left out", invalid.detail),
    });
    None
}

fn check_locale(locale: &str) -> Result<(), Invalid> {
    if !(1..=MAX_LOCALE_BYTES).contains(&locale.len()) {
        let detail = format!(
            "`locale` must be a language tag such as ko-KR, of 1 to {MAX_LOCALE_BYTES} bytes"
        );
        return Err(Invalid::new("invalid_locale", "locale", detail));
    }
    Ok(())
}

fn check_timezone(name: &str) -> Result<(), Invalid> {
    find_timezone("timezone", name).map(drop)
}

/// A checked registration. Members that are `None` stay as they are stored.
#[derive(Clone)]
pub struct Registration {
    pub locator: Locator,
    pub address: Address,
    environment_given: bool,
    voip_given: bool,
    /// A known token of Live Activities stays one.
    keeps_live_activity: bool,
    /// The device is to lose its user.
    pub logs_out: bool,
    /// The fingerprint of the VAPID key that was given.
    pub vapid_key: Option<String>,
    pub user: Option<Name>,
    pub topics: Option<Vec<Name>>,
    add_topics: Vec<Name>,
    remove_topics: Vec<Name>,
    pub mutes: MuteChanges,
    /// The changes to the attributes.
    pub attributes: Attributes,
    pub locale: Option<String>,
    pub timezone: Option<String>,
    pub status: Status,
    pub previous: Option<Locator>,
    pub warnings: Vec<Warning>,
}

impl Registration {
    /// The subscription that results from registering over `stored`, which is of this channel.
    /// `earlier` is what the device had under another address.
    pub fn apply(
        &self,
        app: &Arc<str>,
        vapid_key: &str,
        stored: Option<&Subscription>,
        earlier: Option<&Profile>,
        now: Time,
    ) -> Result<Subscription, Invalid> {
        let mut profile = stored
            .map(|stored| stored.profile.clone())
            .unwrap_or_default();
        if let Some(earlier) = earlier {
            profile.inherit(earlier)?;
        }
        self.change(&mut profile)?;
        let mut subscription = match stored {
            Some(stored) => Subscription {
                address: self.address_over(&stored.address),
                registered_at: now.max(Time(stored.registered_at.0 + 1)),
                revision: stored.revision + 1,
                ..stored.clone()
            },
            None => Subscription::new(
                SubscriptionKey::generate(now),
                app.clone(),
                self.address.clone(),
                now,
            ),
        };
        let was_live_activity =
            stored.is_some_and(|stored| stored.address.live_activity().is_some());
        if subscription.address.live_activity().is_some() != was_live_activity {
            subscription.installation = None;
        }
        subscription.set_profile(profile, now);
        subscription.status = self.status;
        subscription.inactive_since = (self.status != Status::Active).then_some(now);
        subscription.vapid_key =
            (self.address.channel() == Channel::WebPush).then(|| vapid_key.to_owned());
        Ok(subscription)
    }

    /// Makes the changes that it asks for.
    pub fn change(&self, profile: &mut Profile) -> Result<(), Invalid> {
        if self.logs_out {
            profile.log_out();
        }
        if let Some(user) = &self.user {
            profile.hand_to(user);
        }
        profile.change_topics(self.topics.clone(), &self.add_topics, &self.remove_topics)?;
        profile.change_attributes(&self.attributes)?;
        self.mutes.apply(&mut profile.muted)?;
        profile.locale = self.locale.clone().or(profile.locale.take());
        profile.timezone = self.timezone.clone().or(profile.timezone.take());
        Ok(())
    }

    /// Whether an import must leave the known subscription alone, since the row names a user who is
    /// not its own.
    pub fn is_stale_for(&self, known: &Subscription) -> bool {
        self.user
            .as_ref()
            .is_some_and(|user| !known.profile.takes_imported_user(user))
    }

    /// Makes its address a device's own token, even if that is known as one of Live Activities.
    pub(super) fn keep_from_live_activities(&mut self) {
        self.keeps_live_activity = false;
    }

    /// Makes `topics` replace only those among `replaceable`, so that the others stay.
    pub fn replace_only(&mut self, replaceable: impl Iterator<Item = Name>) {
        let Some(topics) = self.topics.take() else {
            return;
        };
        self.add_topics.splice(0..0, topics);
        self.remove_topics
            .extend(replaceable.filter(|topic| !self.add_topics.contains(topic)));
    }

    /// Returns the address to store. What the registration does not say of an APNs token stays as
    /// it is in `known`.
    pub(super) fn address_over(&self, known: &Address) -> Address {
        let mut address = self.address.clone();
        if let Address::Apns {
            environment,
            bundle_id,
            voip,
            live_activity,
            ..
        } = &mut address
            && let Address::Apns {
                environment: known_environment,
                ..
            } = known
        {
            if !self.environment_given {
                *environment = *known_environment;
            }
            if bundle_id.is_none() {
                *bundle_id = known.bundle_id().map(Box::from);
            }
            if !self.voip_given && live_activity.is_none() {
                *voip = known.is_voip();
            }
            if self.keeps_live_activity {
                *live_activity = known.live_activity().cloned().map(Box::new);
            }
        }
        address
    }
}

/// Absent members stay; `null` clears.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = SubscriptionPatch)]
pub struct Patch {
    #[serde(default, deserialize_with = "present")]
    user: Option<Option<Name>>,
    #[serde(default, deserialize_with = "present")]
    topics: Option<Option<Vec<Name>>>,
    add_topics: Option<Vec<Name>>,
    remove_topics: Option<Vec<Name>>,
    /// Categories that it is not sent.
    #[serde(default, deserialize_with = "present")]
    muted: Option<Option<Vec<Name>>>,
    add_muted: Option<Vec<Name>>,
    remove_muted: Option<Vec<Name>>,
    /// Merged over the subscription's own; null removes one.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<BTreeMap<String, Value>>)]
    attributes: Option<Option<AttributeChanges>>,
    #[serde(default, deserialize_with = "present")]
    locale: Option<Option<String>>,
    #[serde(default, deserialize_with = "present")]
    timezone: Option<Option<String>>,
}

impl Patch {
    /// Its changes to the attributes, to be converted before it is applied.
    pub fn attributes_mut(&mut self) -> Option<&mut Attributes> {
        let changes = self.attributes.as_mut()?.as_mut()?;
        Some(&mut changes.0)
    }

    pub fn mutes(&self) -> MuteChanges {
        let all = self.muted.clone().map(Option::unwrap_or_default);
        MuteChanges::new(all, self.add_muted.clone(), self.remove_muted.clone())
    }

    pub fn apply(&self, profile: &mut Profile) -> Result<(), Invalid> {
        if let Some(Some(locale)) = &self.locale {
            check_locale(locale)?;
        }
        if let Some(Some(timezone)) = &self.timezone {
            check_timezone(timezone)?;
        }
        match &self.user {
            Some(Some(user)) => {
                check_user("user", user)?;
                profile.hand_to(user);
            }
            Some(None) => profile.log_out(),
            None => {}
        }
        let add = self.add_topics.as_deref();
        let remove = self.remove_topics.as_deref();
        let all = self.topics.clone().map(Option::unwrap_or_default);
        profile.change_topics(all, add.unwrap_or_default(), remove.unwrap_or_default())?;
        self.mutes().apply(&mut profile.muted)?;
        match &self.attributes {
            Some(Some(changes)) => profile.change_attributes(&changes.clone().check()?)?,
            Some(None) => profile.attributes = Attributes::default(),
            None => {}
        }
        if let Some(locale) = &self.locale {
            profile.locale.clone_from(locale);
        }
        if let Some(timezone) = &self.timezone {
            profile.timezone.clone_from(timezone);
        }
        Ok(())
    }
}
