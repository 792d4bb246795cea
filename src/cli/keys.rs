//! `fanfare keys` and `fanfare audit`.

use reqwest::Method;
use serde_json::{Value, json};

use super::client::{Client, Connection, REQUEST_TIMEOUT, parse_name};
use super::exit::Exit;
use super::output::{describe_list, items, text};
use crate::domain::excerpt;

#[derive(clap::Subcommand)]
pub enum Keys {
    /// List the keys that were made at run time
    List(Connection),
    /// Make a key, and print it this once
    Create {
        /// What the audit trail calls it
        name: String,
        /// What it may do; may be repeated
        #[arg(long, required = true, value_delimiter = ',',
            value_parser = ["send", "read", "register", "subscribers", "attributes", "admin"])]
        scope: Vec<String>,
        /// It may send and read only the broadcasts in this category; may be repeated
        #[arg(long)]
        category: Vec<String>,
        /// It stops working at this RFC 3339 time
        #[arg(long)]
        expires_at: Option<String>,
        /// It may send no broadcast to more recipients than this
        #[arg(long, value_name = "COUNT")]
        max_recipients: Option<u64>,
        #[command(flatten)]
        connection: Connection,
    },
    /// Revoke a key, on all nodes
    Revoke {
        #[arg(value_parser = parse_name)]
        id: String,
        #[command(flatten)]
        connection: Connection,
    },
}

fn describe(key: &Value) -> String {
    let list = |name: &str| Vec::from_iter(items(&key[name]).map(text)).join(", ");
    let mut parts = vec![list("scopes")];
    if key["categories"].is_array() {
        parts.push(format!("only in {}", list("categories")));
    }
    if let Some(most) = key["max_recipients"].as_u64() {
        parts.push(format!("at most {most} recipients"));
    }
    if let Some(time) = key["expires_at"].as_str() {
        parts.push(format!("until {time}"));
    }
    match key["last_used_at"].as_str() {
        Some(time) => parts.push(format!("last used {time}")),
        None => parts.push("never used".into()),
    }
    let name = excerpt(text(&key["name"]));
    format!("{}  {name}: {}", text(&key["id"]), parts.join("; "))
}

impl Keys {
    pub async fn run(self) -> anyhow::Result<Exit> {
        match self {
            Self::List(connection) => {
                let client = Client::new(connection)?;
                let describe_all = |list: &Value| {
                    describe_list(list, "There are only the keys in the settings.", describe)
                };
                let list = client.fetch_all(&["keys"]).await?;
                client.show(&list, describe_all)?;
            }
            Self::Create {
                name,
                scope,
                category,
                expires_at,
                max_recipients,
                connection,
            } => {
                let client = Client::new(connection)?;
                let categories = Some(category).filter(|all| !all.is_empty());
                let body = json!({
                    "name": name,
                    "scopes": scope,
                    "categories": categories,
                    "expires_at": expires_at,
                    "max_recipients": max_recipients,
                });
                let request = client
                    .request(Method::POST, &["keys"])
                    .json(&body)
                    .timeout(REQUEST_TIMEOUT);
                let created = client.fetch(request).await?;
                client.show(&created, |key: &Value| {
                    format!(
                        "# The key {}. It is shown only once.\nFANFARE_API_KEY={}",
                        text(&key["id"]),
                        text(&key["key"])
                    )
                })?;
            }
            Self::Revoke { id, connection } => {
                let client = Client::new(connection)?;
                let request = client
                    .request(Method::DELETE, &["keys", &id])
                    .timeout(REQUEST_TIMEOUT);
                client.send(request).await?;
                client.show(&json!({"revoked": id}), |_: &Value| "Revoked.".into())?;
            }
        }
        Ok(Exit::Done)
    }
}

#[derive(clap::Args, serde::Serialize)]
pub struct Audit {
    /// How many to show, up to 1000
    #[arg(long, default_value_t = 20)]
    limit: usize,
    /// Only what the key with this id or name did
    #[arg(long)]
    key: Option<String>,
    /// Only this action, such as user.erase
    #[arg(long)]
    action: Option<String>,
    /// Only those at this RFC 3339 time or later
    #[arg(long)]
    since: Option<String>,
    /// Only those before this RFC 3339 time
    #[arg(long)]
    until: Option<String>,
    #[serde(skip)]
    #[command(flatten)]
    connection: Connection,
}

impl Audit {
    pub async fn run(self) -> anyhow::Result<Exit> {
        let query = json!(self);
        let client = Client::new(self.connection)?;
        let given = query
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, value)| !value.is_null());
        let entries = client
            .fetch_up_to(self.limit, &["audit"], &Vec::from_iter(given))
            .await?;
        let line = |entry: &Value| {
            let [at, key, action, target, name] = ["at", "key", "action", "target", "target_name"]
                .map(|name| excerpt(text(&entry[name])));
            format!("{at}  {key:20} {action:21} {target} {name}")
                .trim_end()
                .to_owned()
        };
        let describe = |list: &Value| describe_list(list, "The trail is empty.", line);
        client.show(&entries, describe)?;
        Ok(Exit::Done)
    }
}
