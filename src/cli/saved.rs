//! The commands that categories, templates and segments have in common.

use reqwest::Method;
use serde_json::{Value, json};

use super::body::Body;
use super::client::{Client, Connection, REQUEST_TIMEOUT, parse_name};
use super::exit::Exit;
use super::output::describe_list;

#[derive(clap::Args)]
pub struct Named {
    #[arg(value_parser = parse_name)]
    pub name: String,
    #[command(flatten)]
    pub connection: Connection,
}

/// A kind of thing that the service saves under a name.
pub struct Collection {
    /// The part of the path that follows `/v1`.
    pub route: &'static str,
    /// What is printed in place of an empty list.
    pub if_empty: &'static str,
    /// Sums one item up.
    pub describe: fn(&Value) -> String,
}

impl Collection {
    pub async fn list(&self, connection: Connection) -> anyhow::Result<Exit> {
        let client = Client::new(connection)?;
        let list = client.fetch_all(&[self.route]).await?;
        client.show(&list, |list: &Value| {
            describe_list(list, self.if_empty, self.describe)
        })?;
        Ok(Exit::Done)
    }

    /// Prints the whole item as JSON, so that it can be edited and given to `set --file`.
    pub async fn show(&self, named: Named) -> anyhow::Result<Exit> {
        let client = Client::new(named.connection)?;
        let request = client
            .request(Method::GET, &[self.route, &named.name])
            .timeout(REQUEST_TIMEOUT);
        let item = client.fetch(request).await?;
        client.show(&item, |item: &Value| format!("{item:#}"))?;
        Ok(Exit::Done)
    }

    pub async fn replace(&self, named: Named, mut item: Body) -> anyhow::Result<Exit> {
        // A file that `show` wrote has the old name, and may be saved under another.
        item.shift_remove("name");
        let client = Client::new(named.connection)?;
        let request = client
            .request(Method::PUT, &[self.route, &named.name])
            .json(&item)
            .timeout(REQUEST_TIMEOUT);
        let stored = client.fetch(request).await?;
        client.show(&stored, self.describe)?;
        Ok(Exit::Done)
    }

    pub async fn delete(&self, named: Named) -> anyhow::Result<Exit> {
        let client = Client::new(named.connection)?;
        let request = client
            .request(Method::DELETE, &[self.route, &named.name])
            .timeout(REQUEST_TIMEOUT);
        client.send(request).await?;
        client.show(&json!({"deleted": named.name}), |_: &Value| {
            "Deleted.".into()
        })?;
        Ok(Exit::Done)
    }
}
