//! `fanfare send`: a broadcast from options, a file, or both.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::audience::Audience;
use super::body::{Body, merge, parse_json, read_body};
use super::exit::Exit;
use super::message::Message;
use super::steering::parse_rate;
use super::submit::Submission;

#[derive(clap::Args)]
pub struct Send {
    /// A broadcast as JSON, or - for standard input; the other options are merged over it
    #[arg(long, short)]
    file: Option<PathBuf>,

    #[command(flatten)]
    audience: Audience,
    #[command(flatten)]
    message: Message,
    /// Start from this stored template; the other options go over it
    #[arg(
        long,
        help_heading = "Message",
        value_name = "NAME",
        conflicts_with = "template"
    )]
    stored_template: Option<String>,
    /// The texts are templates, such as 'Hi {{ first_name }}'
    #[arg(long, help_heading = "Message")]
    template: bool,
    /// The templates' values for each user, such as {"42": {"items": 3}}
    #[arg(long, help_heading = "Message", value_parser = parse_json)]
    variables: Option<Value>,

    /// A name to find it by later
    #[arg(long, help_heading = "Control")]
    name: Option<String>,
    /// Start at this RFC 3339 time
    #[arg(long, help_heading = "Control")]
    send_at: Option<String>,
    /// Reach each recipient at this HH:MM in its own time zone
    #[arg(long, help_heading = "Control")]
    local_time: Option<String>,
    /// With --local-time: this YYYY-MM-DD on each recipient's own calendar
    #[arg(long, help_heading = "Control")]
    local_date: Option<String>,
    /// Send to nobody after this RFC 3339 time
    #[arg(long, help_heading = "Control")]
    expires_at: Option<String>,
    /// Messages a second
    #[arg(long, help_heading = "Control", value_parser = parse_rate)]
    rate: Option<Value>,
    /// Cancel this earlier broadcast and replace it on devices
    #[arg(long, help_heading = "Control")]
    replaces: Option<String>,
    /// Your own name for what it is about, such as cart:42; it replaces the unfinished broadcasts
    /// that have the same one
    #[arg(long, help_heading = "Control")]
    reference: Option<String>,
    /// With --reference: hold it back this long, such as 60s, and let later sends join it
    #[arg(long, help_heading = "Control", value_name = "DURATION")]
    digest: Option<String>,
    /// Send nothing if the audience is larger than this
    #[arg(long, help_heading = "Control", value_name = "COUNT")]
    max_recipients: Option<u64>,

    #[command(flatten)]
    submission: Submission,
}

impl Send {
    fn broadcast(&self) -> anyhow::Result<Body> {
        let mut broadcast = read_body(self.file.as_deref())?;
        if self.file.is_none() {
            // The service answers an empty audience with the ways to name one.
            broadcast.insert("audience".into(), json!({}));
        }
        self.audience.add_to(&mut broadcast);
        self.message.add_to(&mut broadcast);
        let template = match &self.stored_template {
            Some(name) => json!(name),
            None => json!(self.template.then_some(true)),
        };
        let members = json!({
            "template": template,
            "variables": self.variables,
            "name": self.name,
            "send_at": self.send_at,
            "local_time": self.local_time,
            "local_date": self.local_date,
            "expires_at": self.expires_at,
            "rate": self.rate,
            "replaces": self.replaces,
            "reference": self.reference,
            "digest": self.digest,
            "max_recipients": self.max_recipients,
        });
        merge(&mut broadcast, None, &members);
        Ok(broadcast)
    }

    pub async fn run(self) -> anyhow::Result<Exit> {
        let broadcast = self.broadcast()?;
        self.submission.send(broadcast).await
    }
}
