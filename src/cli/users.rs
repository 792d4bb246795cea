//! `fanfare users`.

use reqwest::Method;
use serde_json::{Map, Value, json};

use super::client::{Client, Connection, REQUEST_TIMEOUT, parse_name};
use super::exit::Exit;
use super::output::{describe_list, items, text};
use super::transfer::{Download, Upload};
use crate::domain::excerpt;
use crate::import::read_attribute;

#[derive(clap::Subcommand)]
pub enum Users {
    /// Show a user's attributes and subscriptions
    Show(Named),
    /// Set or remove a user's attributes
    Set {
        #[command(flatten)]
        named: Named,
        /// Such as plan=pro, age=30 or 'tags=["a","b"]'. A value is text unless it is a plain
        /// number, true, false or a JSON list, so 007 stays text. An empty value or null removes
        /// the attribute
        #[arg(required = true, value_name = "NAME=VALUE", value_parser = parse_change)]
        changes: Vec<(String, Value)>,
    },
    /// Stop sending categories to a user
    Mute(Muting),
    /// Send categories to a user again
    Unmute(Muting),
    /// Show what a user was sent, and what became of each, the newest first
    Deliveries(Deliveries),
    /// Erase a user: their subscriptions, attributes, variables, mutes, caps and history
    Erase(Named),
    /// Merge attributes from CSV, NDJSON or a JSON array, gzipped or not
    Import(Upload),
    /// Export the users who have a record, with their attributes
    Export(Download),
    /// List the attributes in use, with their types
    Attributes(Connection),
}

#[derive(clap::Args)]
pub struct Named {
    #[arg(value_parser = parse_name)]
    user: String,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Args)]
pub struct Muting {
    #[command(flatten)]
    named: Named,
    #[arg(required = true, value_name = "CATEGORY")]
    categories: Vec<String>,
}

#[derive(clap::Args)]
pub struct Deliveries {
    #[command(flatten)]
    named: Named,
    /// Only those at this RFC 3339 time or later
    #[arg(long)]
    since: Option<String>,
    /// Only those before this RFC 3339 time
    #[arg(long)]
    until: Option<String>,
    /// How many to show, up to 1000
    #[arg(long, default_value_t = 20)]
    limit: usize,
}

fn parse_change(text: &str) -> Result<(String, Value), &'static str> {
    let (name, value) = text
        .split_once('=')
        .ok_or("give NAME=VALUE, or NAME= to remove it")?;
    Ok((name.to_owned(), read_attribute(value).unwrap_or_default()))
}

impl Users {
    pub async fn run(self) -> anyhow::Result<Exit> {
        match self {
            Self::Show(named) => named.ask(Method::GET, None, describe_user).await,
            Self::Set { named, changes } => {
                let body = json!({"attributes": Map::from_iter(changes)});
                named.ask(Method::PATCH, Some(body), describe_user).await
            }
            Self::Mute(Muting { named, categories }) => {
                let body = json!({"add_muted": categories});
                named.ask(Method::PATCH, Some(body), describe_user).await
            }
            Self::Unmute(Muting { named, categories }) => {
                let body = json!({"remove_muted": categories});
                named.ask(Method::PATCH, Some(body), describe_user).await
            }
            Self::Deliveries(options) => options.run().await,
            Self::Erase(named) => named.ask(Method::DELETE, None, describe_erasure).await,
            Self::Import(upload) => upload.run(&["import", "users"], &[]).await,
            Self::Export(download) => download.run("Users", &["export", "users"], &[]).await,
            Self::Attributes(connection) => list_attributes(&Client::new(connection)?).await,
        }
    }
}

impl Named {
    async fn ask(
        self,
        method: Method,
        body: Option<Value>,
        describe: fn(&Value) -> String,
    ) -> anyhow::Result<Exit> {
        let client = Client::new(self.connection)?;
        let mut request = client
            .request(method, &["users", &self.user])
            .timeout(REQUEST_TIMEOUT);
        if let Some(body) = &body {
            request = request.json(body);
        }
        let reply = client.fetch(request).await?;
        client.show(&reply, describe)?;
        Ok(Exit::Done)
    }
}

fn describe_user(user: &Value) -> String {
    let mut lines = vec![format!("User {}", text(&user["user"]))];
    for (name, value) in user["attributes"].as_object().into_iter().flatten() {
        lines.push(format!("  {name} = {value}"));
    }
    let muted = Vec::from_iter(items(&user["muted"]).map(text));
    if !muted.is_empty() {
        lines.push(format!("Muted: {}", muted.join(", ")));
    }
    lines.push(format!(
        "Subscriptions: {}",
        items(&user["subscriptions"]).count()
    ));
    for subscription in items(&user["subscriptions"]) {
        let id = text(&subscription["id"]);
        let channel = text(&subscription["channel"]);
        let status = text(&subscription["status"]);
        lines.push(format!("  {id}  {channel:8} {status}"));
    }
    lines.join("\n")
}

fn describe_erasure(erasure: &Value) -> String {
    if erasure["deleted"] == 0 && erasure["had_record"] != true {
        "Nobody has that name, so nothing was erased. Names are case-sensitive.".into()
    } else {
        format!("Erased. Subscriptions deleted: {}", erasure["deleted"])
    }
}

async fn list_attributes(client: &Client) -> anyhow::Result<Exit> {
    let line = |attribute: &Value| {
        let types: Vec<_> = items(&attribute["types"]).map(text).collect();
        format!("{}: {}", text(&attribute["name"]), types.join(", "))
    };
    let describe = |list: &Value| describe_list(list, "Nobody has an attribute.", line);
    let list = client.fetch_all(&["attributes"]).await?;
    client.show(&list, describe)?;
    Ok(Exit::Done)
}

fn describe_delivery(delivery: &Value) -> String {
    let time = delivery["at"].as_str().unwrap_or(text(&delivery["due_at"]));
    let reported = if delivery["clicked_at"].is_string() {
        Some("clicked")
    } else if delivery["received_at"].is_string() {
        Some("received")
    } else {
        None
    };
    let why = delivery["waiting"]
        .as_str()
        .or(delivery["reason"].as_str())
        .or(reported)
        .map(|why| format!(" ({why})"));
    let outcome = format!("{}{}", text(&delivery["outcome"]), why.unwrap_or_default());
    let label = delivery["name"]
        .as_str()
        .or(delivery["title"].as_str())
        .map(excerpt)
        .unwrap_or_default();
    format!(
        "{time:26}{outcome:28}{:22}{:38}{label:.50}",
        text(&delivery["subscription"]),
        text(&delivery["broadcast"])
    )
}

impl Deliveries {
    async fn run(self) -> anyhow::Result<Exit> {
        let client = Client::new(self.named.connection)?;
        let request = client
            .request(Method::GET, &["users", &self.named.user, "deliveries"])
            .timeout(REQUEST_TIMEOUT);
        let request = request
            .query(&[("since", self.since), ("until", self.until)])
            .query(&[("limit", self.limit)]);
        let describe = |list: &Value| {
            if list["next_cursor"].is_null() {
                describe_list(list, "Nothing was sent to that user.", describe_delivery)
            } else {
                describe_list(list, "Nothing lately.", describe_delivery)
                    + "\nFor earlier ones, use --until."
            }
        };
        let list = client.fetch(request).await?;
        client.show(&list, describe)?;
        Ok(Exit::Done)
    }
}
