//! `fanfare users`.

use reqwest::Method;
use serde_json::{Map, Value, json};

use super::client::{Client, Connection, PATIENCE, parse_name};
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
        /// Such as plan=pro, age=30 or 'tags=["a","b"]'. A value is read as a CSV cell is, and an
        /// empty one removes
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
                named
                    .ask(
                        Method::PATCH,
                        Some(json!({"attributes": Map::from_iter(changes)})),
                        describe_user,
                    )
                    .await
            }
            Self::Mute(Muting { named, categories }) => {
                named
                    .ask(
                        Method::PATCH,
                        Some(json!({"add_muted": categories})),
                        describe_user,
                    )
                    .await
            }
            Self::Unmute(Muting { named, categories }) => {
                named
                    .ask(
                        Method::PATCH,
                        Some(json!({"remove_muted": categories})),
                        describe_user,
                    )
                    .await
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
        let request = client
            .request(method, &["users", &self.user])
            .timeout(PATIENCE);
        let request = body.iter().fold(request, reqwest::RequestBuilder::json);
        client
            .show(&client.fetch(request).await?, describe)
            .map(|_| Exit::Done)
    }
}

fn describe_user(user: &Value) -> String {
    let mut lines = vec![format!("User {}", text(&user["user"]))];
    lines.extend(
        user["attributes"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, value)| format!("  {name} = {value}")),
    );
    let muted = Vec::from_iter(items(&user["muted"]).map(text));
    lines.extend((!muted.is_empty()).then(|| format!("Muted: {}", muted.join(", "))));
    lines.push(format!(
        "Subscriptions: {}",
        items(&user["subscriptions"]).count()
    ));
    let device = |one: &Value| {
        format!(
            "  {}  {:8} {}",
            text(&one["id"]),
            text(&one["channel"]),
            text(&one["status"])
        )
    };
    lines.extend(items(&user["subscriptions"]).map(device));
    lines.join("\n")
}

fn describe_erasure(erasure: &Value) -> String {
    match erasure["deleted"] == 0 && erasure["had_record"] != true {
        true => "Nobody has that name, so nothing was erased. Names are case-sensitive.".into(),
        false => format!("Erased. Subscriptions deleted: {}", erasure["deleted"]),
    }
}

async fn list_attributes(client: &Client) -> anyhow::Result<Exit> {
    let line = |one: &Value| {
        format!(
            "{}: {}",
            text(&one["name"]),
            Vec::from_iter(items(&one["types"]).map(text)).join(", ")
        )
    };
    let describe = |list: &Value| describe_list(list, "Nobody has an attribute.", line);
    client
        .show(&client.fetch_all(&["attributes"]).await?, describe)
        .map(|_| Exit::Done)
}

fn describe_delivery(one: &Value) -> String {
    let time = one["at"].as_str().unwrap_or(text(&one["due_at"]));
    let reported = [("clicked_at", "clicked"), ("received_at", "received")]
        .into_iter()
        .find(|(at, _)| one[at].is_string());
    let why = [&one["waiting"], &one["reason"]]
        .into_iter()
        .find_map(Value::as_str)
        .or(reported.map(|(_, event)| event))
        .map(|why| format!(" ({why})"));
    let outcome = format!("{}{}", text(&one["outcome"]), why.unwrap_or_default());
    let label = [&one["name"], &one["title"]]
        .into_iter()
        .find_map(Value::as_str)
        .map(excerpt)
        .unwrap_or_default();
    format!(
        "{time:26}{outcome:28}{:22}{:38}{label:.50}",
        text(&one["subscription"]),
        text(&one["broadcast"])
    )
}

impl Deliveries {
    async fn run(self) -> anyhow::Result<Exit> {
        let client = Client::new(self.named.connection)?;
        let request = client
            .request(Method::GET, &["users", &self.named.user, "deliveries"])
            .timeout(PATIENCE);
        let request = request
            .query(&[("since", self.since), ("until", self.until)])
            .query(&[("limit", self.limit)]);
        let describe = |list: &Value| match list["next_cursor"].is_null() {
            true => describe_list(list, "Nothing was sent to that user.", describe_delivery),
            false => {
                describe_list(list, "Nothing lately.", describe_delivery)
                    + "\nFor earlier ones, use --until."
            }
        };
        client
            .show(&client.fetch(request).await?, describe)
            .map(|_| Exit::Done)
    }
}
