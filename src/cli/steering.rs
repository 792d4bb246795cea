//! Cancelling, pausing, resuming, pacing and retrying broadcasts.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt};
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use super::client::{Client, ClientError, Connection, REQUEST_TIMEOUT};
use super::exit::Exit;
use super::follow::follow_accepted;
use super::output::{describe_broadcast, items, text};

const STEERED_AT_ONCE: usize = 32;

pub fn parse_rate(text: &str) -> Result<Value, &'static str> {
    serde_json::from_str(text).map_err(|_| "give a number of messages a second")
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
    /// The broadcast's id
    #[arg(required_unless_present_any = ["all", "reference"], conflicts_with = "all")]
    id: Option<String>,
    /// Every one of the app's unfinished broadcasts
    #[arg(long)]
    all: bool,
    /// With --all: only the paused ones, such as those of a restored store
    #[arg(long, conflicts_with = "id")]
    paused: bool,
    /// The unfinished broadcasts that were sent with this reference
    #[arg(long, conflicts_with_all = ["id", "all", "paused"])]
    reference: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

impl Cancel {
    pub async fn run(self) -> anyhow::Result<Exit> {
        if let Some(reference) = &self.reference {
            return cancel_by_reference(&Client::new(self.connection)?, reference).await;
        }
        let states: &[&str] = if self.paused {
            &["paused"]
        } else {
            &["scheduled", "sending", "paused"]
        };
        let which = OneOrAll {
            id: self.id,
            all: self.all,
            connection: self.connection,
        };
        which.steer("cancel", states).await
    }
}

async fn cancel_by_reference(client: &Client, reference: &str) -> anyhow::Result<Exit> {
    let request = client
        .request(Method::POST, &["broadcasts", "cancel"])
        .json(&json!({"reference": reference}))
        .timeout(REQUEST_TIMEOUT);
    let reply = client.fetch(request).await?;
    client.show(&reply, |reply: &Value| {
        format!("Broadcasts cancelled: {}", reply["cancelled"])
    })?;
    Ok(Exit::Done)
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
