//! `fanfare attributes`.

use reqwest::Method;
use serde_json::{Value, json};

use super::client::{Client, Connection, REQUEST_TIMEOUT, parse_name};
use super::exit::Exit;
use super::output::{describe_list, items, text};

#[derive(clap::Subcommand)]
pub enum Attributes {
    /// List the attributes that are in use or declared, with their types
    List(Connection),
    /// Declare an attribute's type; stored values are then read as that type too
    Declare {
        #[command(flatten)]
        named: Named,
        #[arg(value_parser = ["text", "number", "boolean", "time", "version"])]
        r#type: String,
    },
    /// Take a declaration back
    Undeclare(Named),
}

#[derive(clap::Args)]
pub struct Named {
    #[arg(value_parser = parse_name)]
    name: String,
    #[command(flatten)]
    connection: Connection,
}

fn describe(attribute: &Value) -> String {
    let stored: Vec<_> = items(&attribute["types"]).map(text).collect();
    let stored = if stored.is_empty() {
        "nobody has it".into()
    } else {
        format!("stored as {}", stored.join(" and "))
    };
    let declared = attribute["declared"]
        .as_str()
        .map_or("not declared".into(), |kind| format!("declared as {kind}"));
    format!("{}: {declared}, {stored}", text(&attribute["name"]))
}

impl Attributes {
    pub async fn run(self) -> anyhow::Result<Exit> {
        match self {
            Self::List(connection) => {
                let client = Client::new(connection)?;
                let describe_all =
                    |list: &Value| describe_list(list, "There is no attribute.", describe);
                let list = client.fetch_all(&["attributes"]).await?;
                client.show(&list, describe_all)?;
            }
            Self::Declare { named, r#type } => {
                let client = Client::new(named.connection)?;
                let request = client
                    .request(Method::PUT, &["attributes", &named.name])
                    .timeout(REQUEST_TIMEOUT);
                let body = json!({"type": r#type});
                let attribute = client.fetch(request.json(&body)).await?;
                client.show(&attribute, describe)?;
            }
            Self::Undeclare(Named { name, connection }) => {
                let client = Client::new(connection)?;
                let request = client
                    .request(Method::DELETE, &["attributes", &name])
                    .timeout(REQUEST_TIMEOUT);
                client.send(request).await?;
                client.show(&json!({"name": name}), |_: &Value| {
                    format!("{name} is no longer declared.")
                })?;
            }
        }
        Ok(Exit::Done)
    }
}
