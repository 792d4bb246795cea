//! An installation is one copy of an app on one device. It proves itself with a secret of its own
//! making. Its device is an ordinary subscription, and so is each of its Live Activity tokens.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use utoipa::ToSchema;

use super::address::{Address, Environment};
use super::attributes::AttributeChanges;
use super::installation_id::InstallationId;
use super::push_kind::ActivityTokenInput;
use super::registration::{Registration, RegistrationInput};
use super::subscription::{Profile, Status, Subscription};
use crate::domain::{Channel, Invalid, Name, PushHosts, Time, present};

const MAX_ACTIVITIES: usize = 20;
/// A registration that changes nothing is stored only this often.
const RENEW_EVERY: Duration = Duration::from_hours(24);

/// Absent members stay as they are. A known installation may leave its address out.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = InstallationChange)]
pub struct InstallationInput {
    channel: Option<Channel>,
    token: Option<String>,
    fid: Option<String>,
    environment: Option<Environment>,
    bundle_id: Option<String>,
    voip: Option<bool>,
    /// A JWT that the backend has signed. Null signs out.
    #[serde(default, deserialize_with = "present")]
    pub user_token: Option<Option<String>>,
    /// They replace its topics among `public.topics`; those that the backend set stay.
    topics: Option<Vec<Name>>,
    add_topics: Option<Vec<Name>>,
    remove_topics: Option<Vec<Name>>,
    /// Categories that this device is not sent.
    muted: Option<Vec<Name>>,
    add_muted: Option<Vec<Name>>,
    remove_muted: Option<Vec<Name>>,
    /// Among `public.attributes`. They are merged over the subscription's own; null removes one.
    #[schema(value_type = Option<BTreeMap<String, Value>>)]
    attributes: Option<AttributeChanges>,
    locale: Option<String>,
    timezone: Option<String>,
    /// All of its tokens of Live Activities. Those that are left out are deleted.
    #[schema(max_items = 20)]
    live_activities: Option<Vec<ListedActivity>>,
}

/// It has `type` for a token that starts activities, or `id` for one activity's own token.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ListedActivity {
    token: String,
    r#type: Option<Name>,
    id: Option<Name>,
    /// By default it is that of the installation's own APNs token, or else `production`.
    environment: Option<Environment>,
}

fn address_required() -> Invalid {
    let detail = "this secret has no installation, so give its `channel` and `token`";
    Invalid::new("address_required", "token", detail)
}

impl InstallationInput {
    pub fn has_address(&self) -> bool {
        self.token.is_some() || self.fid.is_some()
    }

    /// Refuses a member that would change the `known` address, since that takes the whole address.
    fn check_agrees_with(&self, known: &Address) -> Result<(), Invalid> {
        let bundle_id = self.bundle_id.as_deref();
        let member = if self.channel.is_some_and(|given| given != known.channel()) {
            "channel"
        } else if self.environment.is_some() && self.environment != known.environment() {
            "environment"
        } else if bundle_id.is_some() && bundle_id != known.bundle_id() {
            "bundle_id"
        } else if self.voip.is_some_and(|given| given != known.is_voip()) {
            "voip"
        } else {
            return Ok(());
        };
        let detail = format!("to change `{member}`, give `channel` and `token` with it");
        Err(Invalid::new("address_required", "token", detail))
    }

    /// Splits it into its device's registration and its tokens of Live Activities. `known` is the
    /// address that the installation has so far.
    pub fn split(
        mut self,
        known: Option<&Address>,
        hosts: &PushHosts,
    ) -> Result<(RegistrationInput, Option<Vec<Registration>>), Invalid> {
        if !self.has_address() {
            let known = known.filter(|known| !known.text().is_empty());
            let known = known.ok_or_else(address_required)?;
            self.check_agrees_with(known)?;
            self.channel = Some(known.channel());
            self.token = Some(known.text().to_owned());
        }
        let input = RegistrationInput {
            channel: self.channel,
            token: self.token,
            fid: self.fid,
            environment: self.environment,
            bundle_id: self.bundle_id,
            voip: self.voip,
            topics: self.topics,
            add_topics: self.add_topics,
            remove_topics: self.remove_topics,
            muted: self.muted,
            add_muted: self.add_muted,
            remove_muted: self.remove_muted,
            attributes: self.attributes,
            locale: self.locale,
            timezone: self.timezone,
            ..RegistrationInput::default()
        };
        let activities = match self.live_activities {
            Some(listed) => Some(check_activities(listed, hosts)?),
            None => None,
        };
        Ok((input, activities))
    }
}

/// Of two items with one token, the later counts.
fn check_activities(
    listed: Vec<ListedActivity>,
    hosts: &PushHosts,
) -> Result<Vec<Registration>, Invalid> {
    if listed.len() > MAX_ACTIVITIES {
        let detail =
            format!("list at most {MAX_ACTIVITIES} tokens; leave out those that have ended");
        return Err(Invalid::new(
            "invalid_live_activity",
            "live_activities",
            detail,
        ));
    }
    let mut by_token = BTreeMap::new();
    for (position, activity) in listed.into_iter().enumerate() {
        let input = RegistrationInput {
            channel: Some(Channel::Apns),
            token: Some(activity.token),
            environment: activity.environment,
            live_activity: Some(ActivityTokenInput {
                r#type: activity.r#type,
                id: activity.id,
            }),
            ..RegistrationInput::default()
        };
        let locate = |invalid: Invalid| invalid.within(&format!("live_activities[{position}]"));
        let registration = input.check(hosts).map_err(locate)?;
        by_token.insert(registration.address.text().to_owned(), registration);
    }
    Ok(by_token.into_values().collect())
}

/// A checked request of an installation.
pub struct InstallationChange {
    pub id: InstallationId,
    pub registration: Registration,
    /// The request named an address. Otherwise the registration's is only what was stored.
    pub has_address: bool,
    pub activities: Option<Vec<Registration>>,
}

impl InstallationChange {
    /// Returns the tokens of Live Activities that the request lists. They have the device's bundle
    /// id, and by default its environment.
    pub fn activities_of(&self, device: &Subscription) -> Option<Vec<Address>> {
        let listed = self.activities.as_ref()?;
        let addresses = listed
            .iter()
            .map(|token| token.address_over(&device.address));
        Some(addresses.collect())
    }

    /// Returns the installation's device as it is to be stored. `own` is its device so far, and
    /// `other` is another subscription that has the new address. Only a `user_token` proves that the
    /// installation may keep that one's user.
    pub fn apply(
        &self,
        app: &Arc<str>,
        own: Option<&Subscription>,
        other: Option<&Subscription>,
        now: Time,
    ) -> Result<Subscription, Invalid> {
        let mut registration = self.registration.clone();
        registration.keep_from_live_activities();
        let mut device = match own {
            Some(own) if !self.has_address => {
                let mut device = own.next_revision();
                let mut profile = own.profile.clone();
                registration.change(&mut profile)?;
                device.set_profile(profile, now);
                device
            }
            Some(own) => {
                let user = registration.user.as_ref().or(own.profile.user.as_ref());
                let inherited = other.map(|other| other.profile.as_seen_by(user));
                registration.apply(app, "", Some(own), inherited.as_ref(), now)?
            }
            // It has been deleted or taken over since the request was read.
            None if !self.has_address => return Err(address_required()),
            None => {
                registration.logs_out = registration.user.is_none();
                registration.apply(app, "", other, None, now)?
            }
        };
        device.installation = Some(self.id.clone());
        Ok(device)
    }
}

impl Profile {
    /// Returns what `user` may take over of it.
    fn as_seen_by(&self, user: Option<&Name>) -> Self {
        let mut profile = self.clone();
        if profile.user.as_ref() != user {
            profile.log_out();
        }
        profile
    }
}

impl Subscription {
    /// Returns the installation whose device it is. A token of a Live Activity is no device.
    pub fn device_of(&self) -> Option<&InstallationId> {
        let is_device = self.address.live_activity().is_none();
        self.installation.as_ref().filter(|_| is_device)
    }

    /// Whether storing it over `stored` would say nothing new. Apps register at every start.
    pub fn only_repeats(&self, stored: &Self) -> bool {
        self.address == stored.address
            && self.profile == stored.profile
            && self.status == stored.status
            && self.installation == stored.installation
            && self.registered_at < stored.registered_at + RENEW_EVERY
    }

    /// Makes it one of the device's tokens of Live Activities. Those have the device's profile, so
    /// that any audience treats them alike. `listed` is its address, if the device has just listed
    /// it.
    pub fn following(mut self, device: &Self, listed: Option<&Address>, now: Time) -> Self {
        if let Some(address) = listed {
            self.address = address.clone();
            self.status = Status::Active;
            self.inactive_since = None;
            self.registered_at = now.max(Time(self.registered_at.0 + 1));
        }
        self.installation.clone_from(&device.installation);
        self.set_profile(device.profile.clone(), now);
        self
    }
}
