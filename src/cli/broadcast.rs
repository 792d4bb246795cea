//! Following and steering broadcasts.

use std::time::Duration;

use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::client::{Client, Connection};
use super::exit::Exit;
use super::output::{describe_broadcast, progress_bar, title_of};
use crate::api::BroadcastView;
use crate::domain::State;

/// Also keeps a caller from hanging on a service that has frozen.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub fn parse_rate(text: &str) -> Result<Value, &'static str> {
    serde_json::from_str(text).map_err(|_| "give a number of messages a second")
}

pub fn exit_for(ended: &BroadcastView) -> Exit {
    if ended.stats.failed > 0 || ended.state == State::Cancelled { Exit::PartlyFailed } else { Exit::Done }
}

/// Shows the broadcast's progress, and returns it once it has ended.
pub async fn follow(client: &Client, id: &str) -> anyhow::Result<Value> {
    let bar = progress_bar("{wide_bar} {pos}/{len}  {msg}  {elapsed}");
    let wait = if bar.is_hidden() { 10.0 } else { 0.2 };
    loop {
        let request = client.request(Method::GET, &["broadcasts", id]).query(&[("wait", wait)]).timeout(PATIENCE);
        let reply = client.fetch(request).await?;
        let BroadcastView { state, stats, .. } = BroadcastView::deserialize(&reply)?;
        if matches!(state, State::Finished | State::Cancelled) {
            bar.finish_and_clear();
            return Ok(reply);
        }
        bar.set_length(stats.total);
        bar.set_position(stats.total - stats.pending);
        bar.set_message(format!("{state}: {} accepted, {} failed", stats.success, stats.failed));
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
    connection: Connection,
}

#[derive(Deserialize)]
struct Latest {
    items: Vec<BroadcastView>,
}

impl Status {
    pub async fn run(self) -> anyhow::Result<Exit> {
        let client = Client::new(self.connection)?;
        let get = |path: &[&str]| client.request(Method::GET, path).timeout(PATIENCE);
        match &self.id {
            Some(id) if self.wait => {
                return Ok(exit_for(&client.show(&follow(&client, id).await?, describe_broadcast)?));
            }
            Some(id) => _ = client.show(&client.fetch(get(&["broadcasts", id])).await?, describe_broadcast)?,
            None => {
                _ = client.show(&client.fetch(get(&["broadcasts"]).query(&[("limit", 20)])).await?, describe_latest)?
            }
        }
        Ok(Exit::Done)
    }
}

fn describe_latest(latest: &Latest) -> String {
    let header =
        format!("{:38}{:26}{:10}{:>10}{:>10}{:>10}  title", "id", "start", "state", "total", "success", "failed");
    let row = |broadcast @ BroadcastView { id, send_at, state, stats, .. }: &BroadcastView| {
        let counts = format!("{:>10}{:>10}{:>10}", stats.total, stats.success, stats.failed);
        format!("\n{id:38}{send_at:26}{state:10}{counts}  {:.50}", title_of(broadcast))
    };
    [header].into_iter().chain(latest.items.iter().map(row)).collect()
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
        let request = client.request(Method::POST, &["broadcasts", &self.id, action]).timeout(PATIENCE);
        client.show(&client.fetch(request).await?, describe_broadcast)?;
        Ok(Exit::Done)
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
        let request = client.request(Method::PATCH, &["broadcasts", &self.broadcast.id]).timeout(PATIENCE);
        client.show(&client.fetch(request.json(&json!({"rate": self.rate}))).await?, describe_broadcast)?;
        Ok(Exit::Done)
    }
}
