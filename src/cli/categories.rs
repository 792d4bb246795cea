//! `fanfare categories`.

use anyhow::Context;
use reqwest::header::{self, HeaderMap, HeaderValue};
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use super::body::{Body, merge};
use super::client::{Client, ClientError, Connection, REQUEST_TIMEOUT};
use super::exit::Exit;
use super::output::text;
use super::saved::{Collection, Named};

const CATEGORIES: Collection = Collection {
    route: "categories",
    if_empty: "There is no category.",
    describe,
};

#[derive(clap::Subcommand)]
pub enum Categories {
    /// List the categories, with their caps and quiet hours
    List(Connection),
    /// Make a category, or change it; what is left out stays as it is
    Set(Box<Set>),
    /// Delete a category that has no children, and that no unfinished broadcast uses
    Delete(Named),
}

#[derive(clap::Args)]
pub struct Set {
    #[command(flatten)]
    named: Named,
    /// At most so many broadcasts to one person in so long, such as 2/24h
    #[arg(long, value_name = "LIMIT/PER", value_parser = parse_cap)]
    cap: Option<Value>,
    /// On each recipient's own clock, such as 22:00-08:00
    #[arg(long, value_name = "FROM-UNTIL", value_parser = parse_quiet_hours)]
    quiet_hours: Option<Value>,
    /// Its name on a preferences screen, which lists only the categories that have one
    #[arg(long)]
    title: Option<String>,
    /// What a preferences screen says about it
    #[arg(long)]
    description: Option<String>,
    /// The category whose mutes, cap and quiet hours apply as well
    #[arg(long, value_name = "NAME")]
    parent: Option<String>,
    /// Take this away from the category; may be repeated
    #[arg(long, value_name = "PART", value_delimiter = ',',
        value_parser = ["cap", "quiet-hours", "title", "description", "parent"])]
    remove: Vec<String>,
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
    let mut description = format!("{}: {cap}, {hours}", text(&category["name"]));
    if let Some(parent) = category["parent"].as_str() {
        description += &format!(", within {parent}");
    }
    if let Some(title) = category["title"].as_str() {
        description += &format!("\n  Title: {title}");
    }
    if let Some(about) = category["description"].as_str() {
        description += &format!("\n  Description: {about}");
    }
    description
}

impl Categories {
    pub async fn run(self) -> anyhow::Result<Exit> {
        match self {
            Self::List(connection) => CATEGORIES.list(connection).await,
            Self::Set(options) => options.run().await,
            Self::Delete(named) => CATEGORIES.delete(named).await,
        }
    }
}

/// A category as the service has it now.
#[derive(Default)]
struct Current {
    members: Body,
    /// These headers make a write fail if somebody else has changed the category meanwhile.
    precondition: HeaderMap,
}

async fn read_current(client: &Client, name: &str) -> anyhow::Result<Current> {
    let request = client
        .request(Method::GET, &["categories", name])
        .timeout(REQUEST_TIMEOUT);
    let response = request.send().await.map_err(ClientError::Unreachable)?;
    let mut current = Current::default();
    match response.status() {
        StatusCode::NOT_FOUND => {
            let any = HeaderValue::from_static("*");
            current.precondition.insert(header::IF_NONE_MATCH, any);
        }
        // The stored record is damaged, and setting it afresh is the cure.
        StatusCode::CONFLICT => {}
        _ => {
            let response = client.check(response).await?;
            if let Some(version) = response.headers().get(header::ETAG) {
                current
                    .precondition
                    .insert(header::IF_MATCH, version.clone());
            }
            let members = response.json().await;
            current.members = members.context("cannot read the category")?;
        }
    }
    Ok(current)
}

impl Set {
    /// The API replaces a category whole, so this reads it first. A new title then costs no cap.
    async fn run(self) -> anyhow::Result<Exit> {
        let name = self.named.name;
        let client = Client::new(self.named.connection)?;
        let current = read_current(&client, &name).await?;
        let mut category = current.members;
        for part in &self.remove {
            category.remove(&part.replace('-', "_"));
        }
        let changes = json!({
            "cap": self.cap,
            "quiet_hours": self.quiet_hours,
            "title": self.title,
            "description": self.description,
            "parent": self.parent,
        });
        merge(&mut category, None, &changes);
        let request = client
            .request(Method::PUT, &["categories", &name])
            .headers(current.precondition)
            .json(&category)
            .timeout(REQUEST_TIMEOUT);
        let stored = client.fetch(request).await?;
        client.show(&stored, describe)?;
        Ok(Exit::Done)
    }
}
