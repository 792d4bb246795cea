//! What an app is set up for, and whether that works. The checks run here, where the credentials and the network are.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use strum::VariantArray;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::caller::Caller;
use super::state::{Api, Routes};
use super::tenant::Tenant;
use crate::config::key_for;
use crate::domain::Channel;
use crate::engine::Lane;
use crate::provider::{Answer, Verdict, descriptor};
use crate::store::Store;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(get_app)).routes(routes!(diagnose))
}

#[derive(Serialize, ToSchema)]
struct App {
    name: String,
    /// Those that it has credentials for.
    channels: Vec<Channel>,
    version: &'static str,
}

/// Read which app the key selects
#[utoipa::path(get, path = "/v1/app", tag = "operating", responses((status = 200, description = "The app", body = App)))]
async fn get_app(State(api): State<Arc<Api>>, Caller(tenant, _): Caller) -> Json<App> {
    let channels = Channel::VARIANTS.iter().copied().filter(|channel| api.engine.lanes.serve(&tenant.name, *channel));
    Json(App { name: tenant.name.to_string(), channels: channels.collect(), version: env!("CARGO_PKG_VERSION") })
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr, ToSchema)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Level {
    Ok,
    /// Not configured, which may be meant.
    Off,
    Warning,
    Failed,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Check {
    pub name: String,
    pub level: Level,
    pub detail: String,
    pub cure: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Diagnosis {
    /// No check failed.
    pub ok: bool,
    pub checks: Vec<Check>,
}

fn check(name: &str, level: Level, detail: impl Into<String>, cure: Option<String>) -> Check {
    Check { name: name.to_owned(), level, detail: detail.into(), cure }
}

/// Check the store, each provider's credentials and the VAPID subject
///
/// It makes one call to FCM and to each APNs environment, which reaches no device.
#[utoipa::path(get, path = "/v1/doctor", tag = "operating", responses(
    (status = 200, description = "The findings", body = Diagnosis),
))]
async fn diagnose(State(api): State<Arc<Api>>, Caller(tenant, _): Caller) -> Json<Diagnosis> {
    let probes = futures::future::join_all(api.engine.lanes.of(&tenant.name).map(|lane| probe(lane)));
    let (store, probes) = tokio::join!(check_store(&*api.engine.store), probes);
    let mut checks = vec![store];
    checks.extend(probes.into_iter().flatten());
    for channel in Channel::VARIANTS.iter().filter(|channel| !api.engine.lanes.serve(&tenant.name, **channel)) {
        let cure = format!("to use it, set {}", credentials_of(&tenant.name, *channel));
        checks.push(check(channel.name(), Level::Off, "its recipients fail as `not_configured`", Some(cure)));
    }
    checks.push(check_subject(&tenant));
    Json(Diagnosis { ok: checks.iter().all(|check| check.level != Level::Failed), checks })
}

fn credentials_of(app: &str, channel: Channel) -> String {
    let (setting, rest) = descriptor(channel).credentials;
    format!("`{}`{rest}", key_for(app, setting))
}

async fn check_store(store: &dyn Store) -> Check {
    let failed = |detail: String, cure: &str| check("store", Level::Failed, detail, Some(cure.into()));
    if let Err(error) = store.ping().await {
        return failed(error.to_string(), "check `store`, and that its server is up");
    }
    match store.check_writes().await {
        Ok(()) => check("store", Level::Ok, "it answers", None),
        Err(error) => failed(format!("it cannot be written: {error}"), "check that its disk has room"),
    }
}

async fn probe(lane: &Lane) -> Option<Check> {
    let call = async || match lane.sender.prepare(lane.sender.provider.probe()?).await {
        Ok(call) => Some(call.send().await),
        Err(failure) => Some(failure),
    };
    let mut answer = call().await?;
    if matches!(answer.verdict, Verdict::StaleToken | Verdict::Unprocessed) {
        answer = call().await?;
    }
    let (name, Answer { verdict, words, .. }) = (lane.id.destination.name(), answer);
    let said = format!("{}{}", words.status.map(|status| format!("{status} ")).unwrap_or_default(), words.text);
    Some(match verdict {
        // The made-up address is looked at only once the credentials have passed.
        Verdict::Accepted
        | Verdict::Gone(_)
        | Verdict::BadAddress
        | Verdict::ForeignCredentials
        | Verdict::OtherOwner => check(name, Level::Ok, "the credentials are accepted", None),
        Verdict::Credentials | Verdict::StaleToken | Verdict::MessageRejected => {
            let cure =
                format!("set {}, and check the clock", credentials_of(&lane.id.app, lane.id.destination.channel()));
            check(name, Level::Failed, format!("refused: {said}"), Some(cure))
        }
        Verdict::Throttled | Verdict::QuotaExhausted => check(
            name,
            Level::Warning,
            format!("throttled: {said}"),
            Some("lower the rate, or ask for more quota".into()),
        ),
        _ => {
            let cure = "check the provider's status page, its `url` setting, `ca_file`, HTTPS_PROXY and the firewall";
            check(name, Level::Failed, format!("no usable answer: {said}"), Some(cure.into()))
        }
    })
}

fn check_subject(tenant: &Tenant) -> Check {
    let name = key_for(&tenant.name, "webpush.subject");
    let warn =
        |detail| check(&name, Level::Warning, detail, Some(format!("set `{name}` to your mailto: or https: URL")));
    match &tenant.vapid_subject {
        None => warn("it is a placeholder, so a push service cannot tell you of trouble"),
        Some(subject) if !can_exist(subject) => warn("Apple refuses a contact that cannot exist on the internet"),
        Some(subject) => check(&name, Level::Ok, subject, None),
    }
}

fn can_exist(subject: &str) -> bool {
    const RESERVED: [&str; 10] =
        ["localhost", "local", "localdomain", "internal", "lan", "home", "corp", "invalid", "test", "example"];
    let url = subject.rsplit_once('@').map_or(subject.to_owned(), |(_, domain)| format!("https://{domain}"));
    let ending = url::Url::parse(&url).ok().and_then(|url| Some(url.domain()?.rsplit_once('.')?.1.to_owned()));
    ending.is_some_and(|ending| !RESERVED.contains(&ending.as_str()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_contact_needs_a_public_domain() {
        assert!(["mailto:ops@shop.example.com", "https://localhost-tools.com/contact"].into_iter().all(can_exist));
        let private = [
            "mailto:ops@shop.local",
            "mailto:ops@Shop.TEST",
            "mailto:root@db",
            "https://localhost:8080",
            "https://10.0.0.1",
        ];
        assert!(!private.into_iter().any(can_exist));
    }
}
