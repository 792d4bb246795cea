//! A broadcast as the API shows it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::domain::{
    ActivityEvent, AudienceSummary, BroadcastStats, Channel, Delivery, Engagement, Kind,
    LiveActivity, Members, Name, Notification, Priority, State, Time, VariantInput, Warning,
    WebPushInput, name_of,
};
use crate::service::{BroadcastStatus, Waiting};

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Broadcast)]
pub struct BroadcastView {
    pub id: String,
    #[schema(schema_with = crate::domain::constant_schema::<false>, required)]
    dry_run: bool,
    pub state: State,
    pub name: Option<Name>,
    kind: Kind,
    category: Option<Name>,
    /// The name of its key, or `settings` for a key in the settings.
    #[schema(required)]
    created_by: String,
    /// That key's id.
    created_by_id: Option<String>,
    /// The broadcast whose failures it is sent to.
    retry_of: Option<String>,
    /// Its retries, and theirs, oldest first.
    #[schema(required)]
    pub retries: Vec<String>,
    /// The correction that has withdrawn it, or the next broadcast of its reference.
    pub replaced_by: Option<String>,
    /// Until it has ended: what keeps recipients pending.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub waiting: Option<Vec<Waiting>>,
    #[schema(format = DateTime)]
    created_at: String,
    #[schema(format = DateTime)]
    pub finished_at: Option<String>,
    pub stats: BroadcastStats,
    /// The channels on which it has recipients.
    #[schema(value_type = BTreeMap<String, BroadcastStats>)]
    pub channels: BTreeMap<Channel, BroadcastStats>,
    /// With `track`. It goes on growing after the end.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub engagement: Option<Engagement>,
    /// With `variants`, by their names.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false, value_type = Option<BTreeMap<String, VariantStats>>)]
    pub variant_stats: Option<BTreeMap<Name, VariantStats>>,
    audience: AudienceSummary,
    pub notification: Option<Notification>,
    locales: Option<BTreeMap<String, Notification>>,
    pub variants: Option<Vec<VariantInput>>,
    #[schema(required)]
    track: bool,
    #[schema(value_type = Option<BTreeMap<String, Value>>)]
    data: Option<Members>,
    #[schema(value_type = Option<BTreeMap<String, Value>>)]
    fcm: Option<Members>,
    #[schema(value_type = Option<BTreeMap<String, Value>>)]
    apns: Option<Members>,
    webpush: Option<WebPushInput>,
    #[schema(required)]
    template: bool,
    /// The stored template that its message came from.
    template_name: Option<Name>,
    /// The lower of its own ceiling and its key's.
    max_recipients: Option<u64>,
    ttl: u32,
    priority: Priority,
    collapse_key: Option<String>,
    /// When it starts, or started.
    #[schema(format = DateTime)]
    pub send_at: String,
    /// When its first recipient is due, or was. Under `local_time` it is null until the audience is
    /// listed.
    #[schema(format = DateTime)]
    first_due_at: Option<String>,
    local_time: Option<String>,
    #[schema(format = Date)]
    local_date: Option<String>,
    default_timezone: Option<String>,
    #[schema(format = DateTime)]
    expires_at: Option<String>,
    rate: Option<f64>,
    replaces: Option<String>,
    delivery: Delivery,
    pub reference: Option<Name>,
    /// For a digest: how many requests are in it.
    digest_count: Option<u32>,
    live_activity: Option<LiveActivityView>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Warning>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = LiveActivity)]
struct LiveActivityView {
    event: ActivityEvent,
    id: Name,
    #[schema(value_type = BTreeMap<String, Value>)]
    state: Members,
    r#type: Option<Name>,
    #[schema(value_type = Option<BTreeMap<String, Value>>)]
    attributes: Option<Members>,
    #[schema(format = DateTime)]
    stale_at: Option<String>,
    #[schema(format = DateTime)]
    dismiss_at: Option<String>,
    relevance: Option<f64>,
    /// This is in seconds, and rises with each of the activity's broadcasts.
    timestamp: i64,
}

impl From<LiveActivity> for LiveActivityView {
    fn from(activity: LiveActivity) -> Self {
        Self {
            event: activity.event,
            id: activity.id,
            state: activity.state,
            r#type: activity.r#type,
            attributes: activity.attributes,
            stale_at: activity.stale_at.map(Time::rfc3339),
            dismiss_at: activity.dismiss_at.map(Time::rfc3339),
            relevance: activity.relevance,
            timestamp: activity.timestamp,
        }
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct VariantStats {
    pub stats: BroadcastStats,
    /// Null without `track`.
    #[schema(required)]
    pub engagement: Option<Engagement>,
}

impl From<BroadcastStatus> for BroadcastView {
    fn from(status: BroadcastStatus) -> Self {
        let BroadcastStatus {
            broadcast,
            now,
            totals,
            waiting,
            engagement,
            successors,
            warnings,
        } = status;
        let spec = &broadcast.spec;
        let message = &spec.message;
        let schedule = &spec.schedule;
        let sum = totals.sum();
        let stats = BroadcastStats::from(&sum);
        let has_variants = !spec.variants.is_empty();
        let variant_stats = (0..).zip(&spec.variants).map(|(index, variant)| {
            let stats = sum
                .variants
                .get(&index)
                .map(BroadcastStats::from)
                .unwrap_or_default();
            let engagement = spec
                .track
                .then(|| engagement.get(&index).copied().unwrap_or_default());
            (
                variant.given.name.clone(),
                VariantStats { stats, engagement },
            )
        });
        let reference = spec
            .reference
            .as_ref()
            .filter(|_| spec.live_activity.is_none());
        let locales = Some(&message.given_locales).filter(|locales| !locales.is_empty());
        let webpush = WebPushInput {
            payload: message.webpush_payload.clone(),
            notification: message.webpush_notification.clone(),
        };
        Self {
            dry_run: false,
            id: broadcast.id.to_string(),
            state: broadcast.state(now),
            name: spec.name.clone(),
            kind: spec.kind(),
            created_by: name_of(spec.author.as_ref()),
            created_by_id: spec.author.as_ref().map(|author| author.id.clone()),
            category: spec.category.clone(),
            retry_of: spec.retry_of.as_ref().map(|retry| retry.source.into()),
            retries: successors.retries.into_iter().map(String::from).collect(),
            replaced_by: successors.replaced_by.map(String::from),
            first_due_at: broadcast.first_due_at().map(Time::rfc3339),
            waiting: broadcast.ending.is_none().then_some(waiting),
            created_at: broadcast.created_at.rfc3339(),
            finished_at: broadcast.ending.as_ref().map(|ending| ending.at.rfc3339()),
            stats,
            channels: totals
                .0
                .iter()
                .map(|(channel, tally)| (*channel, tally.into()))
                .collect(),
            engagement: spec.track.then(|| engagement.values().copied().sum()),
            variant_stats: has_variants.then(|| variant_stats.collect()),
            audience: spec.summary.clone(),
            notification: message.notification.clone(),
            locales: locales.cloned(),
            variants: has_variants.then(|| {
                spec.variants
                    .iter()
                    .map(|variant| variant.given.clone())
                    .collect()
            }),
            track: spec.track,
            data: message.data.clone(),
            fcm: message.fcm.clone(),
            apns: message.apns.clone(),
            webpush: (webpush.payload.is_some() || webpush.notification.is_some())
                .then_some(webpush),
            template: message.template,
            template_name: spec.template_name.clone(),
            max_recipients: spec.max_recipients,
            ttl: message.ttl,
            priority: message.priority,
            collapse_key: message.collapse_key.clone(),
            send_at: schedule.starts_at.rfc3339(),
            local_time: schedule
                .local_time
                .map(|time| time.strftime("%H:%M").to_string()),
            local_date: schedule.local_date.map(|date| date.to_string()),
            default_timezone: schedule.default_timezone.clone(),
            expires_at: schedule.expires_at.map(Time::rfc3339),
            rate: broadcast.control.rate,
            replaces: spec.replaces.map(String::from),
            delivery: spec.delivery,
            reference: reference.map(|reference| reference.key.text.clone()),
            digest_count: spec.digest_count(),
            live_activity: spec
                .live_activity
                .clone()
                .map(|activity| (*activity).into()),
            warnings,
        }
    }
}
