//! Whether each provider accepts the app's credentials. A probe is a call with a made-up address.

use futures::future::join_all;
use strum::VariantArray;

use super::finding::{Check, Level};
use crate::apps::App;
use crate::channel::{Answer, Verdict, descriptor};
use crate::config::key_for;
use crate::domain::{Audience, Channel, Destination, Environment, LaneId, Status};
use crate::engine::{Engine, Lane};

pub async fn check_providers(app: &App, engine: &Engine) -> Vec<Check> {
    let lanes = engine.lanes.of(&app.name);
    let of_lanes = join_all(lanes.iter().map(|lane| probe_lane(lane))).await;
    let mut checks: Vec<_> = of_lanes.into_iter().flatten().collect();

    let production = Destination::apns(Environment::Production);
    let lacks_production = !checks.iter().any(|check| check.name == production.name());
    if lacks_production && engine.lanes.serve(&app.name, Channel::Apns) {
        let check = Check::new(
            production.name(),
            Level::Failed,
            "only the sandbox environment has a key",
        );
        checks.push(check.with_cure(format!("set {}", credentials_of(&app.name, Channel::Apns))));
    }
    excuse_if_unused(
        app,
        &mut checks,
        Environment::Sandbox,
        Environment::Production,
    )
    .await;
    excuse_if_unused(
        app,
        &mut checks,
        Environment::Production,
        Environment::Sandbox,
    )
    .await;

    for channel in Channel::VARIANTS
        .iter()
        .filter(|channel| !engine.lanes.serve(&app.name, **channel))
    {
        let check = Check::new(
            channel.name(),
            Level::Off,
            "its recipients fail as `not_configured`",
        );
        checks.push(check.with_cure(format!(
            "to use it, set {}",
            credentials_of(&app.name, *channel)
        )));
    }
    checks
}

/// Names the settings that hold a channel's credentials.
fn credentials_of(app: &str, channel: Channel) -> String {
    let (setting, rest) = descriptor(channel).credentials;
    format!("`{}`{rest}", key_for(app, setting))
}

/// Excuses a failing APNs environment that no subscription uses. Apple limits newer keys to one
/// environment, so such a failure is normal.
async fn excuse_if_unused(
    app: &App,
    checks: &mut [Check],
    failing: Environment,
    working: Environment,
) {
    let failing = Destination::apns(failing);
    let working = Destination::apns(working);
    let has = |name: &str, level| {
        checks
            .iter()
            .any(|check| check.name == name && check.level == level)
    };
    let only_one_works = has(failing.name(), Level::Failed) && has(working.name(), Level::Ok);
    if !only_one_works || are_all_tokens_at(app, working).await != Some(true) {
        return;
    }
    for check in checks
        .iter_mut()
        .filter(|check| check.name.starts_with(failing.name()))
    {
        if check.level == Level::Failed {
            check.level = Level::Off;
            check.detail += "; no active subscription is in this environment";
        }
    }
}

/// Returns `None` if the store cannot be read.
async fn are_all_tokens_at(app: &App, destination: Destination) -> Option<bool> {
    let elsewhere = Audience {
        channels: Some([Channel::Apns].into()),
        except_destinations: [destination].into(),
        ..Audience::everyone()
    };
    let mut walk = app.walk(elsewhere, Some(Status::Active));
    while !walk.is_done() {
        if !walk.step().await.ok()?.is_empty() {
            return Some(false);
        }
    }
    Some(true)
}

async fn probe_lane(lane: &Lane) -> Vec<Check> {
    let mut checks = Vec::new();
    for index in 0..lane.sender().provider.probes().len() {
        let Some((name, mut answer)) = probe(lane, index).await else {
            continue;
        };
        // These two verdicts say nothing about the credentials. A second call gets a fresh token
        // and a fresh stream.
        if matches!(answer.verdict, Verdict::StaleToken | Verdict::Unprocessed)
            && let Some((_, second_answer)) = probe(lane, index).await
        {
            answer = second_answer;
        }
        checks.push(judge(&lane.id, &name, answer));
    }
    checks
}

/// Returns the check's name, and the provider's answer.
async fn probe(lane: &Lane, index: usize) -> Option<(String, Answer)> {
    let sender = lane.sender();
    let (bundle_id, request) = sender.provider.probes().into_iter().nth(index)?;
    let destination = lane.id.destination.name();
    let name = bundle_id.map_or(destination.to_owned(), |bundle_id| {
        format!("{destination} {bundle_id}")
    });
    let answer = match sender.prepare(request).await {
        Ok(call) => call.send().await,
        Err(failure) => failure,
    };
    Some((name, answer))
}

fn judge(lane: &LaneId, name: &str, Answer { verdict, words, .. }: Answer) -> Check {
    let said = match words.status {
        Some(status) => format!("{status} {}", words.text),
        None => words.text.clone(),
    };
    let refused = Check::new(name, Level::Failed, format!("refused: {said}"));
    match verdict {
        // The made-up address is looked at only once the credentials have passed.
        Verdict::Accepted
        | Verdict::Gone(_)
        | Verdict::BadAddress
        | Verdict::ForeignCredentials
        | Verdict::OtherOwner => Check::new(name, Level::Ok, "the credentials are accepted"),
        Verdict::Credentials if words.text.starts_with("BadEnvironmentKey") => {
            let production = key_for(&lane.app, "apns.key_file");
            let sandbox = key_for(&lane.app, "apns.sandbox_key_file");
            refused.with_cure(format!(
                "the key is for the other environment; set `{production}` to one for production, \
                 and `{sandbox}` to one for the sandbox"
            ))
        }
        Verdict::Credentials | Verdict::StaleToken | Verdict::MessageRejected => {
            let settings = credentials_of(&lane.app, lane.destination.channel());
            refused.with_cure(format!("set {settings}. A wrong clock has the same effect"))
        }
        Verdict::Throttled | Verdict::QuotaExhausted => {
            Check::new(name, Level::Warning, format!("throttled: {said}"))
                .with_cure("lower the rate, or ask for more quota")
        }
        _ => {
            let cure = "check the provider's status page, its `url` setting, `ca_file`, \
                        HTTPS_PROXY and the firewall";
            Check::new(name, Level::Failed, format!("no usable answer: {said}")).with_cure(cure)
        }
    }
}
