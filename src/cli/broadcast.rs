//! Following and steering broadcasts.

use std::collections::BTreeSet;

use anyhow::Context;
use futures::{StreamExt, TryStreamExt};
use reqwest::{Method, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::client::{Client, ClientError, Connection, REQUEST_TIMEOUT};
use super::exit::Exit;
use super::output::{describe_broadcast, items, progress_bar, text, title_of};
use crate::domain::{Cause, State};
use crate::http::BroadcastView;

const STEERED_AT_ONCE: usize = 32;

pub fn parse_rate(text: &str) -> Result<Value, &'static str> {
    serde_json::from_str(text).map_err(|_| "give a number of messages a second")
}

fn waits_for(broadcast: &BroadcastView, cause: Cause) -> bool {
    broadcast
        .waiting
        .iter()
        .flatten()
        .any(|waiting| waiting.cause == cause)
}

/// Returns true if the broadcast waits because its credentials are refused. Only mending them ends
/// that wait, so the user must be told at once.
fn is_refused(broadcast: &BroadcastView) -> bool {
    waits_for(broadcast, Cause::Credentials)
}

fn exit_for(broadcast: &BroadcastView) -> Exit {
    let has_failed =
        broadcast.stats.failed > 0 || broadcast.state == State::Cancelled || is_refused(broadcast);
    if has_failed {
        Exit::PartlyFailed
    } else {
        Exit::Done
    }
}

/// Shows the broadcast's progress, and returns it once it has ended.
pub async fn follow(client: &Client, id: &str) -> anyhow::Result<Value> {
    follow_until(client, id, |_| false).await
}

/// Follows a broadcast that has just been accepted, unless it waits for a later time. Nobody wants
/// a command to run until the morning.
pub async fn follow_accepted(
    client: &Client,
    accepted: &Value,
    no_wait: bool,
) -> anyhow::Result<Exit> {
    let must_wait = |broadcast: &BroadcastView| {
        waits_for(broadcast, Cause::QuietHours) || is_refused(broadcast)
    };
    let broadcast = BroadcastView::deserialize(accepted)?;
    if no_wait
        || broadcast.state == State::Scheduled
        || !accepted["local_time"].is_null()
        || waits_for(&broadcast, Cause::QuietHours)
    {
        client.show(accepted, describe_broadcast)?;
        return Ok(Exit::Done);
    }
    let followed = follow_until(client, &broadcast.id, must_wait).await;
    let reply = followed
        .with_context(|| format!("{} is stored, and is sent all the same", broadcast.id))?;
    let latest = client.show(&reply, describe_broadcast)?;
    Ok(exit_for(&latest))
}

async fn follow_until(
    client: &Client,
    id: &str,
    is_enough: fn(&BroadcastView) -> bool,
) -> anyhow::Result<Value> {
    let bar = progress_bar("{wide_bar} {pos}/{len}  {msg}  {elapsed}");
    let wait = if bar.is_hidden() { 1.0 } else { 0.2 };
    loop {
        let request = client
            .request(Method::GET, &["broadcasts", id])
            .query(&[("wait", wait)])
            .timeout(REQUEST_TIMEOUT);
        let reply = client.fetch(request).await?;
        let broadcast = BroadcastView::deserialize(&reply)?;
        let BroadcastView { state, stats, .. } = &broadcast;
        if matches!(state, State::Finished | State::Cancelled) || is_enough(&broadcast) {
            bar.finish_and_clear();
            return Ok(reply);
        }
        bar.set_length(stats.total);
        bar.set_position(stats.total - stats.pending);
        bar.set_message(format!(
            "{state}: {} accepted, {} failed",
            stats.success, stats.failed
        ));
    }
}

#[derive(clap::Args)]
pub struct Status {
    /// The broadcast's id; without it, the latest are listed
    id: Option<String>,
    /// Follow the broadcast to its end
    #[arg(long, requires = "id")]
    wait: bool,
    #[command(flatten)]
    filters: Filters,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Args, Serialize)]
#[group(conflicts_with = "id")]
struct Filters {
    /// Only those in this state
    #[arg(long, value_parser = ["scheduled", "sending", "paused", "finished", "cancelled"])]
    state: Option<String>,
    /// Only those of this kind; a personal one names at most ten users or devices
    #[arg(long, value_parser = ["campaign", "personal"])]
    kind: Option<String>,
    /// Only those of this category
    #[arg(long)]
    category: Option<String>,
    /// Only those with exactly this name
    #[arg(long)]
    name: Option<String>,
    /// Only those with this text in their name or title, in any letter case
    #[arg(long = "search", value_name = "TEXT")]
    q: Option<String>,
    /// Only those made at this RFC 3339 time or later
    #[arg(long)]
    since: Option<String>,
    /// Only those made before this RFC 3339 time
    #[arg(long)]
    until: Option<String>,
    /// How many to list, up to 1000
    #[arg(long, default_value_t = 20)]
    limit: usize,
}

#[derive(Deserialize)]
struct Latest {
    items: Vec<BroadcastView>,
}

impl Status {
    pub async fn run(self) -> anyhow::Result<Exit> {
        let client = Client::new(self.connection)?;
        match &self.id {
            Some(id) if self.wait => {
                let reply = follow(&client, id).await?;
                let ended = client.show(&reply, describe_broadcast)?;
                return Ok(exit_for(&ended));
            }
            Some(id) => {
                let request = client
                    .request(Method::GET, &["broadcasts", id])
                    .timeout(REQUEST_TIMEOUT);
                let reply = client.fetch(request).await?;
                client.show(&reply, describe_broadcast)?;
            }
            None => {
                let latest = client
                    .fetch_up_to(self.filters.limit, &["broadcasts"], &self.filters)
                    .await?;
                client.show(&latest, describe_latest)?;
            }
        }
        Ok(Exit::Done)
    }
}

fn describe_latest(latest: &Latest) -> String {
    let mut table = format!(
        "{:38}{:26}{:10}{:>10}{:>10}{:>10}  title",
        "id", "start", "state", "total", "success", "failed"
    );
    for broadcast in &latest.items {
        let BroadcastView {
            id,
            send_at,
            state,
            stats,
            ..
        } = broadcast;
        let counts = format!(
            "{:>10}{:>10}{:>10}",
            stats.total, stats.success, stats.failed
        );
        let title = title_of(broadcast);
        let row = format!("\n{id:38}{send_at:26}{state:10}{counts}  {title:.50}");
        table.push_str(&row);
    }
    table
}

#[derive(clap::Args)]
pub struct Named {
    /// The broadcast's id
    id: String,
    #[command(flatten)]
    connection: Connection,
}

impl Named {
    pub async fn steer(self, action: &str) -> anyhow::Result<Exit> {
        let client = Client::new(self.connection)?;
        let request = client
            .request(Method::POST, &["broadcasts", &self.id, action])
            .timeout(REQUEST_TIMEOUT);
        let reply = client.fetch(request).await?;
        client.show(&reply, describe_broadcast)?;
        Ok(Exit::Done)
    }
}

#[derive(clap::Args)]
pub struct OneOrAll {
    /// The broadcast's id
    #[arg(required_unless_present = "all", conflicts_with = "all")]
    id: Option<String>,
    /// Every one of the app's broadcasts that this applies to
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    connection: Connection,
}

impl OneOrAll {
    /// With `--all`, it steers those in `states`.
    pub async fn steer(self, action: &str, states: &[&str]) -> anyhow::Result<Exit> {
        if let Some(id) = self.id {
            let named = Named {
                id,
                connection: self.connection,
            };
            return named.steer(action).await;
        }
        let client = Client::new(self.connection)?;
        let mut ids = BTreeSet::new();
        for state in states {
            let query = [("state", *state), ("limit", "1000")];
            let found = client
                .fetch_up_to(usize::MAX, &["broadcasts"], &query)
                .await?;
            ids.extend(items(&found["items"]).map(|broadcast| text(&broadcast["id"]).to_owned()));
        }
        let steer = async |id: &String| {
            let request = client
                .request(Method::POST, &["broadcasts", id, action])
                .timeout(REQUEST_TIMEOUT);
            match client.send(request).await {
                // It has ended meanwhile.
                Err(ClientError::Refused {
                    status: StatusCode::CONFLICT,
                    ..
                }) => Ok(()),
                answer => answer.map(drop),
            }
        };
        futures::stream::iter(&ids)
            .map(steer)
            .buffer_unordered(STEERED_AT_ONCE)
            .try_collect::<()>()
            .await?;
        let done = if action == "cancel" {
            "cancelled"
        } else {
            "resumed"
        };
        client.show(&json!({done: ids}), |_: &Value| {
            format!("Broadcasts {done}: {}", ids.len())
        })?;
        Ok(Exit::Done)
    }
}

#[derive(clap::Args)]
pub struct Cancel {
    #[command(flatten)]
    which: OneOrAll,
    /// With --all: only the paused ones, such as those of a restored store
    #[arg(long, conflicts_with = "id")]
    paused: bool,
}

impl Cancel {
    pub async fn run(self) -> anyhow::Result<Exit> {
        let states: &[&str] = if self.paused {
            &["paused"]
        } else {
            &["scheduled", "sending", "paused"]
        };
        self.which.steer("cancel", states).await
    }
}

#[derive(clap::Args)]
pub struct Pace {
    #[command(flatten)]
    broadcast: Named,
    /// Messages a second, or null for no limit
    #[arg(value_parser = parse_rate)]
    rate: Value,
}

impl Pace {
    pub async fn run(self) -> anyhow::Result<Exit> {
        let client = Client::new(self.broadcast.connection)?;
        let request = client
            .request(Method::PATCH, &["broadcasts", &self.broadcast.id])
            .timeout(REQUEST_TIMEOUT);
        let body = json!({"rate": self.rate});
        let reply = client.fetch(request.json(&body)).await?;
        client.show(&reply, describe_broadcast)?;
        Ok(Exit::Done)
    }
}

#[derive(clap::Args)]
pub struct Retry {
    #[command(flatten)]
    broadcast: Named,
    /// Only those who failed for this reason; may be repeated [default: all but gone,
    /// invalid_address and unknown]
    #[arg(long)]
    reason: Vec<String>,
    /// A new RFC 3339 time after which nobody is sent to; a broadcast that has expired needs one
    #[arg(long)]
    expires_at: Option<String>,
    /// Return once the retry is stored
    #[arg(long)]
    no_wait: bool,
}

impl Retry {
    pub async fn run(self) -> anyhow::Result<Exit> {
        let client = Client::new(self.broadcast.connection)?;
        let reasons = Some(self.reason).filter(|reasons| !reasons.is_empty());
        let body = json!({"reasons": reasons, "expires_at": self.expires_at});
        let request = client
            .request(Method::POST, &["broadcasts", &self.broadcast.id, "retry"])
            .timeout(REQUEST_TIMEOUT);
        let accepted = client.fetch(request.json(&body)).await?;
        follow_accepted(&client, &accepted, self.no_wait).await
    }
}
