//! Sending, following and steering broadcasts.

use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::Exit;
use super::client::{Client, Connection};
use super::output::{describe_broadcast, progress_bar};
use crate::api::BroadcastView;
use crate::domain::State;

/// Also keeps a caller from hanging on a service that has frozen.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Send {
    /// A broadcast as JSON, or - for standard input; the other options are merged over it
    #[arg(long, short)]
    file: Option<PathBuf>,

    /// Everyone
    #[arg(long, help_heading = "Audience")]
    all: bool,
    /// Those with this topic; may be repeated, like the rest of this group
    #[arg(long, help_heading = "Audience")]
    topic: Vec<String>,
    /// This user's devices
    #[arg(long, help_heading = "Audience")]
    user: Vec<String>,
    /// The subscription with this id
    #[arg(long, help_heading = "Audience")]
    subscription: Vec<String>,
    /// Only on this channel
    #[arg(long, help_heading = "Audience", value_parser = ["fcm", "webpush", "apns"])]
    channel: Vec<String>,
    /// Not those with this topic
    #[arg(long, help_heading = "Audience")]
    except_topic: Vec<String>,

    /// The notification's title
    #[arg(long, help_heading = "Message")]
    title: Option<String>,
    /// Its text
    #[arg(long, help_heading = "Message")]
    body: Option<String>,
    /// What a click opens
    #[arg(long, help_heading = "Message")]
    url: Option<String>,
    /// The URL of a large picture
    #[arg(long, help_heading = "Message")]
    image: Option<String>,
    /// The URL of an icon
    #[arg(long, help_heading = "Message")]
    icon: Option<String>,
    /// A JSON object for the app
    #[arg(long, help_heading = "Message", value_parser = parse_json)]
    data: Option<Value>,
    /// Translations, such as {"ko": {"title": "…"}}
    #[arg(long, help_heading = "Message", value_parser = parse_json)]
    locales: Option<Value>,
    /// Seconds for which the provider keeps it
    #[arg(long, help_heading = "Message")]
    ttl: Option<u32>,
    /// Whether it may wake a device
    #[arg(long, help_heading = "Message", value_parser = ["high", "normal"])]
    priority: Option<String>,
    /// A later message with this key replaces it
    #[arg(long, help_heading = "Message")]
    collapse_key: Option<String>,

    /// Start at this RFC 3339 time
    #[arg(long, help_heading = "Control")]
    send_at: Option<String>,
    /// Reach each recipient at this HH:MM in its own time zone
    #[arg(long, help_heading = "Control")]
    local_time: Option<String>,
    /// The zone of those who have none
    #[arg(long, help_heading = "Control")]
    default_timezone: Option<String>,
    /// Send to nobody after this RFC 3339 time
    #[arg(long, help_heading = "Control")]
    expires_at: Option<String>,
    /// Messages a second
    #[arg(long, help_heading = "Control", value_parser = parse_rate)]
    rate: Option<Value>,
    /// Cancel this earlier broadcast and replace it on devices
    #[arg(long, help_heading = "Control")]
    replaces: Option<String>,
    /// at_most_once never repeats a message that may have arrived
    #[arg(long, help_heading = "Control", value_parser = ["at_least_once", "at_most_once"])]
    delivery: Option<String>,
    /// Running the command again with this key sends nothing new
    #[arg(long, help_heading = "Control")]
    idempotency_key: Option<String>,
    /// Show the audience's size and the providers' messages; send nothing
    #[arg(long, help_heading = "Control")]
    dry_run: bool,
    /// Return once it is stored, as a scheduled broadcast always does
    #[arg(long, help_heading = "Control")]
    no_wait: bool,

    #[command(flatten)]
    connection: Connection,
}

fn parse_json(text: &str) -> serde_json::Result<Value> {
    serde_json::from_str(text)
}

fn parse_rate(text: &str) -> Result<Value, &'static str> {
    parse_json(text).map_err(|_| "give a number of messages a second")
}

impl Send {
    fn broadcast(&self) -> anyhow::Result<Value> {
        let mut broadcast = match &self.file {
            Some(path) => read_json(path).with_context(|| format!("cannot read {} as JSON", path.display()))?,
            None => Map::from_iter([("audience".into(), json!({}))]),
        };
        let list = |values: &[String]| (!values.is_empty()).then(|| values.to_vec());
        let groups = [
            (
                Some("audience"),
                json!({
                    "all": self.all.then_some(true), "topics": list(&self.topic), "users": list(&self.user),
                    "subscriptions": list(&self.subscription), "channels": list(&self.channel),
                    "except_topics": list(&self.except_topic),
                }),
            ),
            (
                Some("notification"),
                json!({
                    "title": self.title, "body": self.body, "url": self.url, "image": self.image, "icon": self.icon,
                }),
            ),
            (
                None,
                json!({
                    "data": self.data, "locales": self.locales, "ttl": self.ttl, "priority": self.priority,
                    "collapse_key": self.collapse_key, "send_at": self.send_at, "local_time": self.local_time,
                    "default_timezone": self.default_timezone, "expires_at": self.expires_at, "rate": self.rate,
                    "replaces": self.replaces, "delivery": self.delivery, "dry_run": self.dry_run.then_some(true),
                }),
            ),
        ];
        for (parent, members) in groups {
            for (name, value) in members.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
                let holder = match parent {
                    Some(parent) => broadcast.entry(parent).or_insert_with(|| json!({})).as_object_mut(),
                    None => Some(&mut broadcast),
                };
                // The service refuses a holder that is no object, and says so.
                holder.map(|holder| holder.insert(name.clone(), value.clone()));
            }
        }
        Ok(broadcast.into())
    }

    pub async fn run(self) -> anyhow::Result<Exit> {
        let (broadcast, client) = (self.broadcast()?, Client::new(self.connection)?);
        let mut request = client.request(Method::POST, &["broadcasts"]).json(&broadcast).timeout(PATIENCE);
        if let Some(key) = &self.idempotency_key {
            request = request.header("idempotency-key", key);
        }
        let accepted = client.fetch(request).await?;
        if accepted["dry_run"] == true {
            client.show(&accepted, |preview: &Value| format!("{preview:#}"))?;
            return Ok(Exit::Done);
        }
        if self.no_wait || accepted["state"] == "scheduled" || !accepted["local_time"].is_null() {
            client.show(&accepted, describe_broadcast)?;
            return Ok(Exit::Done);
        }
        let id = accepted["id"].as_str().unwrap_or_default();
        let ended = follow(&client, id).await.with_context(|| format!("{id} is stored, and is sent all the same"))?;
        Ok(exit_for(&client.show(&ended, describe_broadcast)?))
    }
}

fn read_json(path: &PathBuf) -> anyhow::Result<Map<String, Value>> {
    let bytes: Box<dyn Read> =
        if path == "-" { Box::new(std::io::stdin()) } else { Box::new(std::fs::File::open(path)?) };
    let text = encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).build(bytes);
    Ok(serde_json::from_reader(std::io::BufReader::new(text))?)
}

fn exit_for(ended: &BroadcastView) -> Exit {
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
    let header = format!("{:38}{:26}{:10}{:>10}{:>10}{:>10}", "id", "start", "state", "total", "success", "failed");
    let row = |BroadcastView { id, send_at, state, stats, .. }: &BroadcastView| {
        format!("\n{id:38}{send_at:26}{state:10}{:>10}{:>10}{:>10}", stats.total, stats.success, stats.failed)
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
