//! `fanfare categories`.

use reqwest::Method;
use serde_json::{Value, json};

use super::client::{Client, Connection, REQUEST_TIMEOUT, parse_name};
use super::exit::Exit;
use super::output::{describe_list, text};

#[derive(clap::Subcommand)]
pub enum Categories {
    /// List the categories, with their caps and quiet hours
    List(Connection),
    /// Make a category, or replace it; what is left out is removed
    Set {
        #[command(flatten)]
        named: Named,
        /// At most so many broadcasts to one person in so long, such as 2/24h
        #[arg(long, value_name = "LIMIT/PER", value_parser = parse_cap)]
        cap: Option<Value>,
        /// On each recipient's own clock, such as 22:00-08:00
        #[arg(long, value_name = "FROM-UNTIL", value_parser = parse_quiet_hours)]
        quiet_hours: Option<Value>,
    },
    /// Delete a category that no unfinished broadcast uses
    Delete(Named),
}

#[derive(clap::Args)]
pub struct Named {
    #[arg(value_parser = parse_name)]
    name: String,
    #[command(flatten)]
    connection: Connection,
}

fn parse_cap(text: &str) -> Result<Value, &'static str> {
    let cap = text
        .split_once('/')
        .and_then(|(limit, per)| Some(json!({"limit": limit.parse::<u32>().ok()?, "per": per})));
    cap.ok_or("give a number and a duration, such as 2/24h")
}

fn parse_quiet_hours(text: &str) -> Result<Value, &'static str> {
    let (from, until) = text
        .split_once('-')
        .ok_or("give two times of day, such as 22:00-08:00")?;
    Ok(json!({"from": from.trim(), "until": until.trim()}))
}

fn describe(category: &Value) -> String {
    let cap = &category["cap"];
    let hours = &category["quiet_hours"];
    let cap = if cap.is_null() {
        "no cap".into()
    } else {
        format!("at most {} in {}", cap["limit"], text(&cap["per"]))
    };
    let hours = if hours.is_null() {
        "no quiet hours".into()
    } else {
        format!(
            "quiet from {} until {}",
            text(&hours["from"]),
            text(&hours["until"])
        )
    };
    format!("{}: {cap}, {hours}", text(&category["name"]))
}

impl Categories {
    pub async fn run(self) -> anyhow::Result<Exit> {
        match self {
            Self::List(connection) => {
                let client = Client::new(connection)?;
                let describe_all =
                    |list: &Value| describe_list(list, "There is no category.", describe);
                let list = client.fetch_all(&["categories"]).await?;
                client.show(&list, describe_all)?;
            }
            Self::Set {
                named: Named { name, connection },
                cap,
                quiet_hours,
            } => {
                let client = Client::new(connection)?;
                let request = client
                    .request(Method::PUT, &["categories", &name])
                    .timeout(REQUEST_TIMEOUT);
                let body = json!({"cap": cap, "quiet_hours": quiet_hours});
                let category = client.fetch(request.json(&body)).await?;
                client.show(&category, describe)?;
            }
            Self::Delete(Named { name, connection }) => {
                let client = Client::new(connection)?;
                let request = client
                    .request(Method::DELETE, &["categories", &name])
                    .timeout(REQUEST_TIMEOUT);
                client.send(request).await?;
                client.show(&json!({"deleted": name}), |_: &Value| "Deleted.".into())?;
            }
        }
        Ok(Exit::Done)
    }
}
