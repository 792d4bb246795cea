//! `fanfare activity`: the broadcasts that start, update and end a Live Activity.

use serde_json::{Value, json};

use super::audience::Audience;
use super::body::{Body, merge, parse_json};
use super::exit::Exit;
use super::submit::Submission;

#[derive(clap::Subcommand)]
pub enum Activity {
    /// Start an activity on the audience's phones; it needs an alert, such as --title
    Start {
        /// The name of the app's ActivityAttributes type
        #[arg(long)]
        r#type: String,
        /// The values of that type, such as '{"order": "1001"}'
        #[arg(long, value_name = "JSON", value_parser = parse_json)]
        attributes: Value,
        #[command(flatten)]
        event: Event,
    },
    /// Change what an activity shows; without an audience, on every phone that has it
    Update(Event),
    /// End an activity; without an audience, on every phone that has it
    End {
        /// The RFC 3339 time at which it leaves the lock screen
        #[arg(long)]
        dismiss_at: Option<String>,
        #[command(flatten)]
        event: Event,
    },
}

#[derive(clap::Args)]
pub struct Event {
    /// Your own name for the activity, such as order-1001
    id: String,
    /// What it shows, as the app's ContentState, such as '{"minutes": 25}'
    #[arg(long, value_name = "JSON", value_parser = parse_json)]
    state: Value,
    /// The RFC 3339 time from which the phone shows the state as out of date
    #[arg(long)]
    stale_at: Option<String>,
    /// Of an app's activities, the one with the highest number is shown first
    #[arg(long, value_name = "NUMBER")]
    relevance: Option<serde_json::Number>,

    #[command(flatten)]
    audience: Audience,

    /// The title of an alert that goes with it
    #[arg(long, help_heading = "Message")]
    title: Option<String>,
    /// The alert's text
    #[arg(long, help_heading = "Message")]
    body: Option<String>,
    /// The name of the alert's sound
    #[arg(long, help_heading = "Message")]
    sound: Option<String>,
    /// Whether it may wake a device
    #[arg(long, help_heading = "Message", value_parser = ["high", "normal"])]
    priority: Option<String>,

    /// The category whose mutes, cap and quiet hours apply
    #[arg(long, help_heading = "Control")]
    category: Option<String>,
    #[command(flatten)]
    submission: Submission,
}

impl Activity {
    pub async fn run(self) -> anyhow::Result<Exit> {
        match self {
            Self::Start {
                r#type,
                attributes,
                event,
            } => {
                let members = json!({"event": "start", "type": r#type, "attributes": attributes});
                event.send(&members).await
            }
            Self::Update(event) => event.send(&json!({"event": "update"})).await,
            Self::End { dismiss_at, event } => {
                let members = json!({"event": "end", "dismiss_at": dismiss_at});
                event.send(&members).await
            }
        }
    }
}

impl Event {
    /// `own_members` are the members of `live_activity` that depend on the kind of event.
    async fn send(self, own_members: &Value) -> anyhow::Result<Exit> {
        let common_members = json!({
            "id": self.id,
            "state": self.state,
            "stale_at": self.stale_at,
            "relevance": self.relevance,
        });
        let alert = json!({"title": self.title, "body": self.body, "sound": self.sound});
        let top_level = json!({"priority": self.priority, "category": self.category});
        let mut broadcast = Body::new();
        merge(&mut broadcast, Some("live_activity"), own_members);
        merge(&mut broadcast, Some("live_activity"), &common_members);
        merge(&mut broadcast, Some("notification"), &alert);
        merge(&mut broadcast, None, &top_level);
        self.audience.add_to(&mut broadcast);
        self.submission.send(broadcast).await
    }
}
