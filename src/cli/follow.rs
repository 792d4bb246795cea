//! Following a broadcast to its end.

use anyhow::Context;
use reqwest::Method;
use serde::Deserialize;
use serde_json::Value;

use super::client::{Client, REQUEST_TIMEOUT};
use super::exit::Exit;
use super::output::{describe_broadcast, progress_bar};
use crate::domain::{Cause, State};
use crate::http::BroadcastView;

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

pub fn exit_for(broadcast: &BroadcastView) -> Exit {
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
