//! `fanfare send`: a broadcast from options, a file, or both.

use std::io::Read;
use std::path::PathBuf;

use anyhow::Context;
use reqwest::Method;
use serde_json::{Map, Value, json};

use super::broadcast::{follow_accepted, parse_rate};
use super::client::{Client, Connection, REQUEST_TIMEOUT};
use super::exit::Exit;
use super::output::printable;
use crate::domain::{Query, has_tags};

#[derive(clap::Args)]
pub struct Send {
    /// A broadcast as JSON, or - for standard input; the other options are merged over it
    #[arg(long, short)]
    file: Option<PathBuf>,

    /// Everyone
    #[arg(long, help_heading = "Audience")]
    all: bool,
    /// Those with this topic; may be repeated, like the five below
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
    /// Not those on this destination, such as webpush:apple
    #[arg(long, help_heading = "Audience")]
    except_destination: Vec<String>,
    /// Only those who match this filter, such as '{"plan": "pro"}'
    #[arg(long, help_heading = "Audience", value_name = "JSON", value_parser = parse_filter)]
    r#where: Option<Value>,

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
    /// The name of a sound [default: the system's]
    #[arg(long, help_heading = "Message")]
    sound: Option<String>,
    /// Make no sound
    #[arg(long, help_heading = "Message", conflicts_with = "sound")]
    silent: bool,
    /// The number on the app's icon; 0 clears it
    #[arg(long, help_heading = "Message", value_parser = parse_badge)]
    badge: Option<Value>,
    /// What iOS groups it by
    #[arg(long, help_heading = "Message")]
    thread: Option<String>,
    /// The category that the iOS app has registered
    #[arg(long, help_heading = "Message")]
    ios_category: Option<String>,
    /// The notification channel that the Android app has made
    #[arg(long, help_heading = "Message")]
    android_channel: Option<String>,
    /// A button in browsers; up to three
    #[arg(
        long,
        help_heading = "Message",
        value_name = "ID|TITLE[|URL]",
        value_parser = parse_action
    )]
    action: Vec<Value>,
    /// A JSON object for the app
    #[arg(long, help_heading = "Message", value_parser = parse_json)]
    data: Option<Value>,
    /// Translations, such as {"ko": {"title": "…"}}
    #[arg(long, help_heading = "Message", value_parser = parse_json)]
    locales: Option<Value>,
    /// Versions to compare, such as [{"name": "a", "notification": {"title": "…"}}, …]
    #[arg(long, help_heading = "Message", value_parser = parse_json)]
    variants: Option<Value>,
    /// Let devices report that it arrived, and that it was clicked
    #[arg(long, help_heading = "Message")]
    track: bool,
    /// The texts are templates, such as 'Hi {{ first_name }}'
    #[arg(long, help_heading = "Message")]
    template: bool,
    /// The templates' values for each user, such as {"42": {"items": 3}}
    #[arg(long, help_heading = "Message", value_parser = parse_json)]
    variables: Option<Value>,
    /// Seconds for which the provider keeps it
    #[arg(long, help_heading = "Message")]
    ttl: Option<u32>,
    /// Whether it may wake a device
    #[arg(long, help_heading = "Message", value_parser = ["high", "normal"])]
    priority: Option<String>,
    /// A later message with this key replaces it
    #[arg(long, help_heading = "Message")]
    collapse_key: Option<String>,
    /// JSON to merge over FCM's message
    #[arg(long, help_heading = "Message", value_parser = parse_json)]
    fcm: Option<Value>,
    /// JSON to merge over APNs's payload
    #[arg(long, help_heading = "Message", value_parser = parse_json)]
    apns: Option<Value>,
    /// JSON with a `notification` to merge over the browser's, or a whole `payload`
    #[arg(long, help_heading = "Message", value_parser = parse_json)]
    webpush: Option<Value>,

    /// A name to find it by later
    #[arg(long, help_heading = "Control")]
    name: Option<String>,
    /// The category whose mutes, cap and quiet hours apply
    #[arg(long, help_heading = "Control")]
    category: Option<String>,
    /// Start at this RFC 3339 time
    #[arg(long, help_heading = "Control")]
    send_at: Option<String>,
    /// Reach each recipient at this HH:MM in its own time zone
    #[arg(long, help_heading = "Control")]
    local_time: Option<String>,
    /// With --local-time: this YYYY-MM-DD on each recipient's own calendar
    #[arg(long, help_heading = "Control")]
    local_date: Option<String>,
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

/// Refuses null and a name that is given twice, since either would silently drop a condition.
fn parse_filter(text: &str) -> Result<Value, String> {
    let Query(filter) = serde_json::from_str(text).map_err(|error| error.to_string())?;
    if filter.is_object() {
        Ok(filter)
    } else {
        Err("give a JSON object".into())
    }
}

fn parse_badge(text: &str) -> Result<Value, &'static str> {
    let number = text.parse::<u32>().map(Value::from).ok();
    number
        .or(has_tags(text).then(|| text.into()))
        .ok_or("give a whole number, 0 or more, or a template")
}

fn parse_action(text: &str) -> Result<Value, &'static str> {
    let mut parts = text.splitn(3, '|');
    let (id, title) = parts
        .next()
        .zip(parts.next())
        .ok_or("give 'ID|TITLE' or 'ID|TITLE|URL'")?;
    match parts.next() {
        Some(url) => Ok(json!({"id": id, "title": title, "url": url})),
        None => Ok(json!({"id": id, "title": title})),
    }
}

impl Send {
    fn broadcast(&self) -> anyhow::Result<Value> {
        let mut broadcast = match &self.file {
            Some(path) => read_json(path)
                .with_context(|| format!("cannot read {} as JSON", path.display()))?,
            None => Map::from_iter([("audience".into(), json!({}))]),
        };
        let list = |values: &[String]| (!values.is_empty()).then(|| values.to_vec());
        let audience = json!({
            "all": self.all.then_some(true),
            "topics": list(&self.topic),
            "users": list(&self.user),
            "subscriptions": list(&self.subscription),
            "channels": list(&self.channel),
            "except_topics": list(&self.except_topic),
            "except_destinations": list(&self.except_destination),
            "where": self.r#where,
        });
        let notification = json!({
            "title": self.title,
            "body": self.body,
            "url": self.url,
            "image": self.image,
            "icon": self.icon,
            "sound": if self.silent { json!(false) } else { json!(self.sound) },
            "badge": self.badge,
            "thread": self.thread,
            "ios_category": self.ios_category,
            "android_channel": self.android_channel,
            "actions": (!self.action.is_empty()).then_some(&self.action),
        });
        let top_level = json!({
            "data": self.data,
            "locales": self.locales,
            "ttl": self.ttl,
            "priority": self.priority,
            "collapse_key": self.collapse_key,
            "send_at": self.send_at,
            "local_time": self.local_time,
            "default_timezone": self.default_timezone,
            "expires_at": self.expires_at,
            "rate": self.rate,
            "replaces": self.replaces,
            "delivery": self.delivery,
            "dry_run": self.dry_run.then_some(true),
            "fcm": self.fcm,
            "apns": self.apns,
            "webpush": self.webpush,
            "template": self.template.then_some(true),
            "variables": self.variables,
            "name": self.name,
            "category": self.category,
            "local_date": self.local_date,
            "variants": self.variants,
            "track": self.track.then_some(true),
        });
        merge(&mut broadcast, Some("audience"), &audience);
        merge(&mut broadcast, Some("notification"), &notification);
        merge(&mut broadcast, None, &top_level);
        Ok(broadcast.into())
    }

    pub async fn run(self) -> anyhow::Result<Exit> {
        let broadcast = self.broadcast()?;
        let client = Client::new(self.connection)?;
        let mut request = client
            .request(Method::POST, &["broadcasts"])
            .json(&broadcast)
            .timeout(REQUEST_TIMEOUT);
        if let Some(key) = &self.idempotency_key {
            request = request.header("idempotency-key", key);
        }
        let accepted = client.fetch(request).await?;
        if accepted["dry_run"] == true {
            client.show(&accepted, |preview: &Value| format!("{preview:#}"))?;
            for warning in accepted["warnings"].as_array().into_iter().flatten() {
                eprintln!(
                    "Warning: {}",
                    printable(warning["detail"].as_str().unwrap_or_default())
                );
            }
            return Ok(Exit::Done);
        }
        follow_accepted(&client, &accepted, self.no_wait).await
    }
}

/// Copies the members that are not null into the broadcast, or into its object named `parent`.
fn merge(broadcast: &mut Map<String, Value>, parent: Option<&str>, members: &Value) {
    for (name, value) in members.as_object().into_iter().flatten() {
        if value.is_null() {
            continue;
        }
        let holder = match parent {
            Some(parent) => broadcast
                .entry(parent)
                .or_insert_with(|| json!({}))
                .as_object_mut(),
            None => Some(&mut *broadcast),
        };
        // If the parent is not an object, the service refuses it and says so.
        if let Some(holder) = holder {
            holder.insert(name.clone(), value.clone());
        }
    }
}

fn read_json(path: &PathBuf) -> anyhow::Result<Map<String, Value>> {
    let bytes: Box<dyn Read> = if path == "-" {
        Box::new(std::io::stdin())
    } else {
        Box::new(std::fs::File::open(path)?)
    };
    let text = encoding_rs_io::DecodeReaderBytesBuilder::new()
        .strip_bom(true)
        .build(bytes);
    // The file may hold a filter, so it is read as strictly as one.
    let Query(broadcast) = serde_json::from_reader(std::io::BufReader::new(text))?;
    Ok(serde_json::from_value(broadcast)?)
}
