//! Whether an app's set-up works. The checks run here, where the credentials and the network are.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use strum::VariantArray;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::access::Routes;
use super::caller::{Caller, Client};
use super::damage_check::{cure_for, find_damage};
use super::state::Api;
use crate::config::key_for;
use crate::domain::{Audience, Channel, Destination, Environment, Scope, Status};
use crate::engine::Lane;
use crate::provider::{Answer, Verdict, descriptor};
use crate::store::Store;

const MOST_DAMAGED_NAMED: usize = 20;

pub fn routes() -> Routes {
    Routes::default().allow(&[Scope::Admin], routes!(diagnose))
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

/// Check the store and its records, each provider's credentials and the VAPID subject
///
/// It makes one call to FCM, and one to each APNs environment for each bundle id. None reaches a device.
#[utoipa::path(get, path = "/v1/doctor", tag = "operating", responses(
    (status = 200, description = "The findings", body = Diagnosis),
))]
async fn diagnose(State(api): State<Arc<Api>>, Caller(client, _): Caller) -> Json<Diagnosis> {
    let probes = futures::future::join_all(api.engine.lanes.of(&client.name).map(|lane| probe_all(lane)));
    let (store, damage, probes) = tokio::join!(check_store(&*api.engine.store), check_damage(&client), probes);
    let mut checks = vec![store];
    checks.extend(damage);
    checks.extend(probes.into_iter().flatten());
    let production = Destination::apns(Environment::Production);
    if api.engine.lanes.serve(&client.name, Channel::Apns) && !checks.iter().any(|one| one.name == production.name()) {
        let cure = format!("set {}", credentials_of(&client.name, Channel::Apns));
        checks.push(check(production.name(), Level::Failed, "only the sandbox environment has a key", Some(cure)));
    }
    excuse_unused_environment(&client, &mut checks).await;
    for channel in Channel::VARIANTS.iter().filter(|channel| !api.engine.lanes.serve(&client.name, **channel)) {
        let cure = format!("to use it, set {}", credentials_of(&client.name, *channel));
        checks.push(check(channel.name(), Level::Off, "its recipients fail as `not_configured`", Some(cure)));
    }
    checks.push(check_subject(&client));
    checks.extend(check_old_keys(&client).await);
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

/// If the store cannot be read, its own check says so.
async fn check_damage(client: &Client) -> Vec<Check> {
    let damaged = find_damage(client).await.unwrap_or_default();
    let name = "records";
    let of_record = |record| check(name, Level::Failed, format!("{record} is damaged"), Some(cure_for(record)));
    let mut checks: Vec<_> = damaged.iter().take(MOST_DAMAGED_NAMED).map(of_record).collect();
    if let more @ 1.. = damaged.len() - checks.len() {
        checks.push(check(name, Level::Failed, format!("{more} more are damaged, and the log names them"), None));
    }
    checks
}

/// Apple limits newer keys to one environment, which matters only if somebody is in the other.
async fn excuse_unused_environment(client: &Client, checks: &mut [Check]) {
    for [own, other] in
        [[Environment::Sandbox, Environment::Production], [Environment::Production, Environment::Sandbox]]
    {
        let [own, other] = [own, other].map(Destination::apns);
        let has = |name: &Destination, level| checks.iter().any(|one| one.name == name.name() && one.level == level);
        if has(&own, Level::Failed) && has(&other, Level::Ok) && is_unused(client, other).await == Some(true) {
            for one in checks.iter_mut().filter(|one| one.name.starts_with(own.name()) && one.level == Level::Failed) {
                (one.level, one.detail) =
                    (Level::Off, format!("{}; no active subscription is in this environment", one.detail));
            }
        }
    }
}

/// Whether all active APNs tokens are at `other`.
async fn is_unused(client: &Client, other: Destination) -> Option<bool> {
    let audience = Audience {
        channels: Some([Channel::Apns].into()),
        except_destinations: [other].into(),
        ..Audience::everyone()
    };
    let mut walk = client.walk(audience.into(), Some(Status::Active));
    while !walk.is_done() {
        if !walk.step().await.ok()?.is_empty() {
            return Some(false);
        }
    }
    Some(true)
}

/// A push service judges a key only against a real subscription, so this tells only whether each is still needed.
async fn check_old_keys(client: &Client) -> Vec<Check> {
    let (name, keys) = (key_for(&client.name, "webpush.old_keys"), &client.hosts.identities.vapid_keys);
    let Ok(used) = client.directory.store.vapid_keys_in_use(&client.name).await else { return Vec::new() };
    let of_key = |key: &String| match used.iter().any(|fingerprint| key.starts_with(fingerprint)) {
        true => check(&name, Level::Ok, format!("browsers are subscribed under {key}"), None),
        false => check(&name, Level::Ok, format!("no active browser is under {key}"), None),
    };
    let is_lost = !client.hosts.identities.lists_all(&used);
    let cure = format!("add its private key to `{name}`");
    let lost =
        is_lost.then(|| check(&name, Level::Warning, "some browsers are under a key that is not listed", Some(cure)));
    keys[1..].iter().map(of_key).chain(lost).collect()
}

async fn probe_all(lane: &Lane) -> Vec<Check> {
    let mut checks = Vec::new();
    for index in 0..lane.sender.provider.probes().len() {
        checks.extend(probe(lane, index).await);
    }
    checks
}

async fn probe(lane: &Lane, index: usize) -> Option<Check> {
    let request = || lane.sender.provider.probes().into_iter().nth(index);
    let name =
        &request()?.0.iter().fold(lane.id.destination.name().to_owned(), |name, sender| format!("{name} {sender}"));
    let call = async || match lane.sender.prepare(request()?.1).await {
        Ok(call) => Some(call.send().await),
        Err(failure) => Some(failure),
    };
    let mut answer = call().await?;
    if matches!(answer.verdict, Verdict::StaleToken | Verdict::Unprocessed) {
        answer = call().await?;
    }
    let Answer { verdict, words, .. } = answer;
    let said = format!("{}{}", words.status.map(|status| format!("{status} ")).unwrap_or_default(), words.text);
    Some(match verdict {
        // The made-up address is looked at only once the credentials have passed.
        Verdict::Accepted
        | Verdict::Gone(_)
        | Verdict::BadAddress
        | Verdict::ForeignCredentials
        | Verdict::OtherOwner => check(name, Level::Ok, "the credentials are accepted", None),
        Verdict::Credentials if words.text.starts_with("BadEnvironmentKey") => {
            let [production, sandbox] =
                ["apns.key_file", "apns.sandbox_key_file"].map(|key| key_for(&lane.id.app, key));
            let cure = format!(
                "the key is for the other environment; set `{production}` to one for production, and `{sandbox}` \
                 to one for the sandbox"
            );
            check(name, Level::Failed, format!("refused: {said}"), Some(cure))
        }
        Verdict::Credentials | Verdict::StaleToken | Verdict::MessageRejected => {
            let cure = format!(
                "set {}. A wrong clock has the same effect",
                credentials_of(&lane.id.app, lane.id.destination.channel())
            );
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

fn check_subject(client: &Client) -> Check {
    let name = key_for(&client.name, "webpush.subject");
    let warn =
        |detail| check(&name, Level::Warning, detail, Some(format!("set `{name}` to your mailto: or https: URL")));
    match &client.vapid_subject {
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
