//! A broadcast as a caller gives it, and its checks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use aws_lc_rs::digest;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::id::BroadcastId;
use super::reference::{Digest, Reference, ReferenceKey};
use super::schedule::ScheduleInput;
use super::stored::{Broadcast, Control, Delivery, Listing, Spec, check_ceiling, check_rate};
use crate::domain::{
    ActivityEvent, Audience, AudienceInput, ByUser, Channel, Declarations, Invalid,
    LiveActivityInput, Members, Message, Name, Notification, Person, Priority, PushHosts, Target,
    Templates, Texts, Time, Variables, Variant, VariantInput, Warning, has_tags,
};

const DEFAULT_TTL: u32 = 24 * 3600;
const MAX_USERS_WITH_VARIABLES: usize = 10_000;
/// Inline recipients are stored in one document, and MongoDB takes 16 MiB.
const MAX_VARIABLE_BYTES: usize = 10 << 20;

/// A broadcast that has passed its checks, with what is stored beside it.
pub struct Checked {
    pub broadcast: Broadcast,
    pub target: Target,
    pub variables: ByUser,
    /// The people in whose deliveries it is listed, or `None` if it names nobody.
    pub named: Option<Vec<Person>>,
    /// The names that its templates read and its `variables` do not have, which are therefore
    /// attributes.
    pub template_attributes: BTreeSet<String>,
}

/// What a broadcast is checked against.
pub struct Setting<'a> {
    pub app: Arc<str>,
    pub hosts: &'a PushHosts,
    /// The declared types are needed only if the broadcast `may_read_attributes`.
    pub declared: &'a Declarations,
    /// The broadcast that `replaces` names.
    pub replaced: Option<&'a Broadcast>,
    /// The `owner` of the caller's references.
    pub reference_owner: &'a str,
    pub now: Time,
}

#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct WebPushInput {
    /// Replaces what browsers would receive. Text is sent as it is, anything else as JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payload: Option<Value>,
    /// Merged over the browser's notification.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<BTreeMap<String, Value>>)]
    pub notification: Option<Members>,
}

/// True for templates in the broadcast's own texts, or the name of a stored template.
#[derive(Clone, PartialEq, Serialize, ToSchema)]
#[serde(untagged)]
pub enum TemplateChoice {
    Own(bool),
    Stored(Name),
}

impl<'de> Deserialize<'de> for TemplateChoice {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        use serde::de::{Error, Unexpected};

        let choice = match Value::deserialize(deserializer)? {
            Value::Bool(is_on) => Some(Self::Own(is_on)),
            Value::String(name) => Name::new(&name).map(Self::Stored),
            _ => None,
        };
        let expected = "true, false or the name of a stored template";
        choice.ok_or_else(|| D::Error::invalid_value(Unexpected::Other("that"), &expected))
    }
}

#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = NewBroadcast)]
pub struct BroadcastInput {
    /// Only an update or an end of a Live Activity may leave it out, and then reaches all of the
    /// activity's tokens.
    #[schema(nullable = false)]
    pub audience: Option<AudienceInput>,
    /// Free text by which to find it again. Readers never see it.
    name: Option<Name>,
    /// Its mutes, cap and quiet hours apply.
    pub category: Option<Name>,
    pub(super) notification: Option<Notification>,
    #[schema(value_type = Option<BTreeMap<String, Value>>)]
    pub(super) data: Option<Members>,
    /// Seconds for which the provider keeps the message; one day by default, and none for a VoIP
    /// push.
    #[schema(maximum = 2_419_200)]
    pub(super) ttl: Option<u32>,
    pub(super) priority: Option<Priority>,
    pub(super) collapse_key: Option<String>,
    /// Merged over FCM's message.
    #[schema(value_type = Option<BTreeMap<String, Value>>)]
    pub(super) fcm: Option<Members>,
    pub(super) webpush: Option<WebPushInput>,
    /// Merged over APNs's payload; its `headers` set `apns-*` headers.
    #[schema(value_type = Option<BTreeMap<String, Value>>)]
    pub(super) apns: Option<Members>,
    #[schema(format = DateTime)]
    send_at: Option<String>,
    #[schema(example = "09:00")]
    local_time: Option<String>,
    /// With `local_time`: that day on each recipient's own calendar.
    #[schema(format = Date)]
    local_date: Option<String>,
    /// For `local_time` and quiet hours, the zone of those who have none.
    pub(super) default_timezone: Option<String>,
    #[schema(format = DateTime)]
    expires_at: Option<String>,
    /// Messages a second, over all destinations and nodes.
    rate: Option<f64>,
    pub(super) locales: Option<BTreeMap<String, Notification>>,
    /// Each is merged over the message, and each person gets one of them.
    #[schema(min_items = 2, max_items = 8)]
    pub(super) variants: Option<Vec<VariantInput>>,
    /// Each message carries a `receipt`, with which its device reports that it arrived or was
    /// clicked.
    pub(super) track: Option<bool>,
    /// Each text of `notification`, `locales` and `data` is a Jinja template, which reads its
    /// recipient's attributes. A name takes the message from that stored template.
    pub(super) template: Option<TemplateChoice>,
    #[serde(skip)]
    pub(super) template_name: Option<Name>,
    /// By user, values for the templates. They go over the user's attributes, and are kept after
    /// the end only for those who failed.
    #[schema(value_type = Option<BTreeMap<String, BTreeMap<String, Value>>>)]
    variables: Option<BTreeMap<Name, Variables>>,
    /// An earlier broadcast to correct. What is left of it, its retries and its other corrections
    /// is cancelled.
    pub replaces: Option<String>,
    pub(super) delivery: Option<Delivery>,
    /// Your own name for what it is about, such as `cart:42`. It replaces the unfinished broadcasts
    /// that have the same one.
    reference: Option<Name>,
    /// With `reference`: hold the send back this long, and let later ones join it.
    #[schema(example = "60s")]
    pub digest: Option<String>,
    /// The start of the digest that it joins. Its expiry and its filter count from that.
    #[serde(skip)]
    pub digest_start: Option<Time>,
    live_activity: Option<LiveActivityInput>,
    /// A larger audience is sent nothing. The key's own limit counts if it is lower.
    #[schema(minimum = 1)]
    pub max_recipients: Option<u64>,
    /// This does what the header `Idempotency-Key` does, for an item of a bulk request.
    #[serde(skip_serializing)]
    #[schema(ignore = false, write_only)]
    pub idempotency_key: Option<String>,
    /// Show the audience's size and each provider's message; store and send nothing.
    pub dry_run: Option<bool>,
}

impl BroadcastInput {
    /// Returns a hash that is the same for two bodies that differ only in spacing, member order and
    /// nulls.
    pub fn fingerprint(&self) -> String {
        fn drop_nulls(value: &mut Value) {
            match value {
                Value::Array(items) => {
                    for item in items {
                        drop_nulls(item);
                    }
                }
                Value::Object(members) => members.retain(|name, value| {
                    if !["data", "fcm", "apns", "webpush", "where"].contains(&name.as_str()) {
                        drop_nulls(value);
                    }
                    !value.is_null()
                }),
                _ => {}
            }
        }
        let mut value = serde_json::json!(self);
        // Without nulls, a member that a later release adds does not change an earlier body's
        // fingerprint.
        drop_nulls(&mut value);
        value.sort_all_objects();
        let json = value.to_string();
        hex::encode(digest::digest(&digest::SHA256, json.as_bytes()))
    }

    pub fn stored_template(&self) -> Option<&Name> {
        match &self.template {
            Some(TemplateChoice::Stored(name)) => Some(name),
            _ => None,
        }
    }

    fn has_templates(&self) -> bool {
        self.template == Some(TemplateChoice::Own(true))
    }

    pub fn has_filter(&self) -> bool {
        self.audience
            .as_ref()
            .is_some_and(AudienceInput::has_filter)
    }

    /// Returns what it takes turns by, if it has a reference or a Live Activity.
    pub fn reference_key(&self, owner: &str) -> Option<ReferenceKey> {
        if let Some(activity) = &self.live_activity {
            return Some(ReferenceKey::of_activity(&activity.id));
        }
        Some(ReferenceKey {
            text: self.reference.clone()?,
            owner: owner.to_owned(),
        })
    }

    /// Refuses members that do not go together.
    fn check_combination(&self) -> Result<(), Invalid> {
        let is_digest = self.digest.is_some();
        let is_timed = self.send_at.is_some() || self.local_time.is_some();
        let activity = self.live_activity.as_ref();
        let needs_audience = activity.is_none_or(|given| given.event == ActivityEvent::Start);
        let faults = [
            (
                needs_audience && self.audience.is_none(),
                ("invalid_value", "audience"),
                "the body needs the member `audience`",
            ),
            (
                is_digest && self.reference.is_none(),
                ("invalid_digest", "reference"),
                "a digest needs a `reference`, by which later sends join it",
            ),
            (
                is_digest && (is_timed || self.replaces.is_some()),
                ("invalid_digest", "digest"),
                "a digest sets its own time, and corrects nothing; leave `send_at`, `local_time` \
                 and `replaces` out",
            ),
            (
                activity.is_some() && self.reference.is_some(),
                ("invalid_live_activity", "reference"),
                "a Live Activity's `id` is its reference; leave `reference` out",
            ),
        ];
        match faults.into_iter().find(|(is_fault, ..)| *is_fault) {
            Some((_, (code, field), detail)) => Err(Invalid::new(code, field, detail)),
            None => Ok(()),
        }
    }

    pub fn may_read_attributes(&self) -> bool {
        self.has_filter() || self.has_templates()
    }

    pub fn check(self, setting: Setting) -> Result<Checked, Invalid> {
        let Setting {
            app,
            hosts,
            declared,
            replaced,
            reference_owner,
            now,
        } = setting;
        self.check_combination()?;
        check_ceiling(self.max_recipients)?;
        let template = self.has_templates();
        let id = BroadcastId::generate();
        let reference = self.reference_key(reference_owner).map(Reference::first);
        let digest_delay = self.digest.as_deref().map(Digest::delay).transpose()?;
        let live_activity = match self.live_activity {
            Some(given) => Some(Box::new(given.check(self.notification.is_some(), now)?)),
            None => None,
        };
        let has_audience = self.audience.is_some();
        let audience = self.audience.unwrap_or_else(AudienceInput::everyone);
        let summary = audience.summary();
        let until_joined_start = self.digest_start.map(|start| start.since(now));
        let schedule = ScheduleInput {
            send_at: self.send_at,
            delay: until_joined_start.or(digest_delay).unwrap_or_default(),
            expires_at: self.expires_at,
            local_time: self.local_time,
            local_date: self.local_date,
            default_timezone: self.default_timezone,
            reads_zones: self.category.is_some() || template,
            is_correction: replaced.is_some(),
        };
        let schedule = schedule.check(now)?;
        let (mut target, warnings) = audience
            .check(hosts, schedule.starts_at, declared)
            .map_err(|invalid| invalid.within("audience"))?;
        let given_variables = self.variables.unwrap_or_default();
        let variable_names = names_in(&given_variables);
        let (variables, unused) = check_variables(given_variables, &target, template)?;

        let webpush = self.webpush.unwrap_or_default();
        let earlier = replaced.map(|broadcast| &broadcast.spec.message);
        let variant_has_notification = self
            .variants
            .iter()
            .flatten()
            .any(|variant| variant.notification.is_some());
        let is_shown = self.notification.is_some() || variant_has_notification;
        let usual_priority = if is_shown || live_activity.is_some() {
            Priority::High
        } else {
            Priority::Normal
        };
        let mut message = Message {
            notification: self.notification,
            locales: BTreeMap::new(),
            given_locales: BTreeMap::new(),
            // An activity's state is content enough, so its message is never empty.
            data: self.data.or(live_activity.as_ref().map(|_| Members::new())),
            ttl: self.ttl.unwrap_or(DEFAULT_TTL),
            priority: self.priority.unwrap_or(usual_priority),
            priority_given: self.priority.is_some(),
            tag: earlier
                .map(|earlier| earlier.tag.clone())
                .or(self.collapse_key.clone())
                .unwrap_or_else(|| id.to_string()),
            collapse_key: earlier
                .and_then(|earlier| earlier.collapse_key.clone())
                .or(self.collapse_key),
            fcm: self.fcm,
            apns: self.apns,
            webpush_payload: webpush.payload,
            webpush_notification: webpush.notification,
            template,
        };
        // A VoIP call should ring now or not at all, so by default the provider does not keep it.
        if message.is_voip() && self.ttl.is_none() {
            message.ttl = 0;
        }
        let locales = self.locales.unwrap_or_default();
        let (message, variants) = match self.variants {
            Some(given) => {
                let variants = Variant::check_all(given, &message, &locales)?;
                message.given_locales = locales;
                (message, variants)
            }
            None => (message.finish(locales)?, Vec::new()),
        };

        if variants.is_empty() && message.is_for_browsers_only() {
            target.keep_only(Channel::WebPush);
        }
        target.pin_to_present_users(now);
        if !has_audience {
            target.pin_to_first_users();
        }

        let track = self.track == Some(true);
        let untracked = if track {
            check_tracking(&message)?
        } else {
            None
        };
        let alike = Variant::warn_if_alike(&variants);
        let mut spec = Spec {
            message,
            variants,
            track,
            schedule,
            delivery: self.delivery.unwrap_or_default(),
            summary,
            replaces: replaced.map(|broadcast| broadcast.id),
            warnings: Vec::new(),
            has_variables: !variables.is_empty(),
            name: self.name,
            category: self.category,
            live_activity,
            reference,
            digest: digest_delay.map(|_| Digest::new()),
            template_name: self.template_name,
            max_recipients: self.max_recipients,
            ..Spec::default()
        };

        let of_other_kind = target.keep_kind(&spec.push_kind());

        let compiled = if template {
            spec.templates()?
        } else {
            Vec::new()
        };
        let templates = || compiled.iter().map(Arc::as_ref);
        let mut template_attributes: BTreeSet<String> = BTreeSet::new();
        if matches!(target, Target::Registered(_)) {
            template_attributes.extend(templates().flat_map(Templates::inputs).cloned());
        }
        template_attributes.retain(|name| !variable_names.contains(name));
        spec.prints_dates = templates().any(Templates::prints_dates);
        let of_filter = target
            .filter()
            .into_iter()
            .flat_map(|filter| filter.attribute_names());
        spec.declared = declared.of_names(templates().flat_map(Templates::names).chain(of_filter));

        let untemplated = warn_of_untemplated_tags(&spec);
        spec.warn(untemplated);
        spec.warn(warnings);
        spec.warn(unused);
        spec.warn(untracked);
        spec.warn(alike);
        spec.warn(of_other_kind);

        let broadcast = Broadcast {
            id,
            app,
            created_at: now,
            spec: Arc::new(spec),
            audience: match &target {
                Target::Registered(audience) => Some(Arc::new(audience.clone())),
                Target::Inline(_) => None,
            },
            control: Control {
                rate: self.rate.map(check_rate).transpose()?,
                ..Control::default()
            },
            listing: Listing::default(),
            ending: None,
        };
        Ok(Checked {
            broadcast,
            named: target.named(),
            target,
            variables,
            template_attributes,
        })
    }
}

fn names_in(by_user: &BTreeMap<Name, Variables>) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for variables in by_user.values() {
        names.extend(variables.values.values().into_keys());
        names.extend(variables.null_names.clone());
    }
    names
}

fn warn_of_untemplated_tags(spec: &Spec) -> Option<Warning> {
    let messages = spec
        .every_variant()
        .map(|variant| spec.message_of(variant))
        .filter(|message| !message.template);
    let mut all_texts = messages.flat_map(|message| {
        message
            .every_locale()
            .map(|locale| Texts::of(message, locale))
    });
    let find_tags = |mut texts: Texts| {
        let is_closed = |text: &str| text.contains("}}") || text.contains("%}");
        // An error ends the visit, and carries the field's name out.
        let mut stop_at_tags = |field: std::fmt::Arguments, _, text: &mut String| {
            if has_tags(text) && is_closed(text) {
                Err(field.to_string())
            } else {
                Ok(())
            }
        };
        texts.visit(&mut stop_at_tags).err()
    };
    let field = all_texts.find_map(find_tags)?;
    let detail = format!(
        "`{field}` is sent with its braces, as it is; to fill them in, set `template` to true"
    );
    Some(Warning::new("untemplated_tags", field, detail))
}

fn check_tracking(message: &Message) -> Result<Option<Warning>, Invalid> {
    let places = [
        "fcm.data",
        "fcm.android.data",
        "fcm.webpush.data",
        "fcm.apns.payload",
        "apns.payload",
        "webpush.notification.data",
    ];
    let in_data = message
        .data
        .as_ref()
        .is_some_and(|data| data.contains_key("receipt"));
    let in_override = || {
        places
            .into_iter()
            .find(|place| message.overrides(&format!("{place}.receipt")))
    };
    if let Some(place) = in_data.then_some("data").or_else(in_override) {
        let detail = "with `track`, the data key `receipt` is Fanfare's own; rename yours";
        return Err(Invalid::new(
            "reserved_data_key",
            format!("{place}.receipt"),
            detail,
        ));
    }
    let detail = "`webpush.payload` replaces all that a browser receives, so browsers get no \
                  receipt, and report nothing";
    Ok(message
        .webpush_payload
        .as_ref()
        .map(|_| Warning::new("untracked_payload", "webpush.payload", detail)))
}

/// Returns the variables of the users who can be in the audience, and a warning if there are
/// others.
fn check_variables(
    by_user: BTreeMap<Name, Variables>,
    target: &Target,
    is_template: bool,
) -> Result<(ByUser, Option<Warning>), Invalid> {
    let refuse = |detail: String| Err(Invalid::new("invalid_variables", "variables", detail));
    let (inline, named) = match target {
        Target::Inline(_) if !by_user.is_empty() => {
            return refuse("an inline recipient has no user; give each its own `variables`".into());
        }
        Target::Inline(recipients) => (recipients.as_slice(), None),
        Target::Registered(Audience { users, .. }) => ([].as_slice(), users.as_ref()),
    };
    let all = by_user
        .values()
        .map(|variables| &variables.values)
        .chain(inline.iter().map(|recipient| &recipient.variables));
    let bytes: usize = all.map(|variables| variables.0.len()).sum();
    if bytes > 0 && !is_template {
        return refuse(
            "`variables` are for templates; set `template` to true, or leave them out".into(),
        );
    }
    if by_user.len() > MAX_USERS_WITH_VARIABLES || bytes > MAX_VARIABLE_BYTES {
        return refuse(format!(
            "`variables` has {bytes} bytes for {} recipients; send at most 10 MiB for \
             {MAX_USERS_WITH_VARIABLES} in one broadcast",
            by_user.len().max(inline.len())
        ));
    }
    let (reached, others): (Vec<_>, Vec<_>) = by_user
        .into_iter()
        .partition(|(user, _)| named.is_none_or(|named| named.contains(user)));
    let warning = if others.is_empty() {
        None
    } else {
        // Warnings are stored where erasure does not look, so this one names no user.
        let count = others.len();
        let detail = format!(
            "{count} of the users in `variables` are not in `audience.users`, and get nothing"
        );
        Some(Warning::new("unused_variables", "variables", detail))
    };
    let kept: ByUser = reached
        .into_iter()
        .filter(|(_, variables)| !variables.values.is_empty())
        .map(|(user, variables)| (user, variables.values))
        .collect();
    Ok((kept, warning))
}

#[cfg(test)]
impl BroadcastInput {
    /// Checks it for an app that has nothing declared and no earlier broadcast.
    pub fn check_alone(self, now: Time) -> Result<Checked, Invalid> {
        let hosts = &PushHosts::new(&[]);
        let declared = &Declarations::default();
        self.check(Setting {
            app: "app".into(),
            hosts,
            declared,
            replaced: None,
            reference_owner: "",
            now,
        })
    }
}
