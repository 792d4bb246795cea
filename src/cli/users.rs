//! `fanfare users`.

use reqwest::Method;
use serde_json::{Map, Value, json};

use super::broadcast::PATIENCE;
use super::client::{Client, Connection};
use super::exit::Exit;
use super::transfer::{Download, Upload};
use crate::import::read_attribute;

#[derive(clap::Subcommand)]
pub enum Users {
    /// Show a user's attributes and subscriptions
    Show(Named),
    /// Set or remove a user's attributes
    Set {
        #[command(flatten)]
        named: Named,
        /// Such as plan=pro, age=30 or 'tags=["a","b"]'. A value is read as a CSV cell is, and an empty one removes
        #[arg(required = true, value_name = "NAME=VALUE", value_parser = parse_change)]
        changes: Vec<(String, Value)>,
    },
    /// Erase a user: their subscriptions, attributes and variables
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
    #[arg(value_parser = parse_user)]
    user: String,
    #[command(flatten)]
    connection: Connection,
}

/// A URL's path cannot hold these.
fn parse_user(name: &str) -> Result<String, &'static str> {
    if ["", ".", ".."].contains(&name) { Err("give a user's name") } else { Ok(name.to_owned()) }
}

fn parse_change(text: &str) -> Result<(String, Value), &'static str> {
    let (name, value) = text.split_once('=').ok_or("give NAME=VALUE, or NAME= to remove it")?;
    Ok((name.to_owned(), read_attribute(value).unwrap_or_default()))
}

impl Users {
    pub async fn run(self) -> anyhow::Result<Exit> {
        match self {
            Self::Show(named) => named.ask(Method::GET, None, describe_user).await,
            Self::Set { named, changes } => {
                named.ask(Method::PATCH, Some(json!({"attributes": Map::from_iter(changes)})), describe_user).await
            }
            Self::Erase(named) => named.ask(Method::DELETE, None, describe_erasure).await,
            Self::Import(upload) => upload.run(&["import", "users"], &[]).await,
            Self::Export(download) => download.run("Users", &["export", "users"], &[]).await,
            Self::Attributes(connection) => list_attributes(&Client::new(connection)?).await,
        }
    }
}

impl Named {
    async fn ask(self, method: Method, body: Option<Value>, describe: fn(&Value) -> String) -> anyhow::Result<Exit> {
        let client = Client::new(self.connection)?;
        let request = client.request(method, &["users", &self.user]).timeout(PATIENCE);
        let request = body.iter().fold(request, reqwest::RequestBuilder::json);
        client.show(&client.fetch(request).await?, describe).map(|_| Exit::Done)
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn describe_user(user: &Value) -> String {
    let mut lines = vec![format!("User {}", text(&user["user"]))];
    lines.extend(
        user["attributes"].as_object().into_iter().flatten().map(|(name, value)| format!("  {name} = {value}")),
    );
    lines.push(format!("Subscriptions: {}", items(&user["subscriptions"]).count()));
    let device = |one: &Value| format!("  {}  {:8} {}", text(&one["id"]), text(&one["channel"]), text(&one["status"]));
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
    let (mut all, mut cursor) = (Vec::new(), None::<String>);
    loop {
        let request = client.request(Method::GET, &["attributes"]).query(&[("cursor", cursor)]).timeout(PATIENCE);
        let page = client.fetch(request).await?;
        all.extend(items(&page["items"]).cloned());
        cursor = page["next_cursor"].as_str().map(str::to_owned);
        if cursor.is_none() {
            break;
        }
    }
    let line =
        |one: &Value| format!("{}: {}", text(&one["name"]), Vec::from_iter(items(&one["types"]).map(text)).join(", "));
    let describe = |list: &Value| {
        items(&list["items"]).map(line).reduce(|a, b| a + "\n" + &b).unwrap_or("Nobody has an attribute.".into())
    };
    client.show(&json!({"items": all}), describe).map(|_| Exit::Done)
}
