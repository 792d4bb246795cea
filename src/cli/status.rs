//! `fanfare status`.

use reqwest::Method;
use serde::{Deserialize, Serialize};

use super::client::{Client, Connection, REQUEST_TIMEOUT};
use super::exit::Exit;
use super::follow::{exit_for, follow};
use super::output::{describe_broadcast, title_of};
use crate::http::BroadcastView;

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
    /// Only those with exactly this reference, or of the Live Activity with this id
    #[arg(long)]
    reference: Option<String>,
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
