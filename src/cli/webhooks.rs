//! `fanfare webhooks`.

use reqwest::Method;
use serde_json::Value;

use super::client::{Client, Connection, REQUEST_TIMEOUT, parse_name};
use super::exit::Exit;
use super::output::{describe_list, text};

#[derive(clap::Subcommand)]
pub enum Webhooks {
    /// List the webhooks, each with its backlog and its last error
    List(Connection),
    /// Send a webhook a signed sample
    Test {
        #[arg(value_parser = parse_name)]
        name: String,
        #[command(flatten)]
        connection: Connection,
    },
}

fn describe(webhook: &Value) -> String {
    let error = webhook["last_error"]
        .as_str()
        .map(|error| format!("\n  At {}, {error}", text(&webhook["last_error_at"])));
    format!(
        "{}: {}, {} waiting{}",
        text(&webhook["name"]),
        text(&webhook["url"]),
        webhook["backlog"],
        error.unwrap_or_default()
    )
}

fn describe_test(result: &Value) -> String {
    match result["error"].as_str() {
        Some(error) => format!("It failed: {error}"),
        None => format!("It answered {}.", result["status"]),
    }
}

impl Webhooks {
    pub async fn run(self) -> anyhow::Result<Exit> {
        match self {
            Self::List(connection) => {
                let client = Client::new(connection)?;
                let describe_all =
                    |list: &Value| describe_list(list, "The settings have no webhook.", describe);
                let list = client.fetch_all(&["webhooks"]).await?;
                client.show(&list, describe_all)?;
                Ok(Exit::Done)
            }
            Self::Test { name, connection } => {
                let client = Client::new(connection)?;
                let request = client
                    .request(Method::POST, &["webhooks", &name, "test"])
                    .timeout(REQUEST_TIMEOUT);
                let reply = client.fetch(request).await?;
                let result = client.show(&reply, describe_test)?;
                Ok(if result["ok"] == true {
                    Exit::Done
                } else {
                    Exit::Failed
                })
            }
        }
    }
}
