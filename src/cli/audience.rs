//! The options that say whom a broadcast or a segment is for.

use serde_json::{Value, json};

use super::body::{Body, list_or_null, merge};
use crate::domain::Query;

/// The part of an audience that a segment can hold too.
#[derive(clap::Args)]
pub struct Conditions {
    /// Everyone
    #[arg(long, help_heading = "Audience")]
    all: bool,
    /// Those with this topic; may be repeated, like the six below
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
    /// Not this user's devices
    #[arg(long, help_heading = "Audience")]
    except_user: Vec<String>,
    /// Not those on this destination, such as webpush:apple
    #[arg(long, help_heading = "Audience")]
    except_destination: Vec<String>,
    /// Only those who match this filter, such as '{"plan": "pro"}'
    #[arg(long, help_heading = "Audience", value_name = "JSON", value_parser = parse_filter)]
    r#where: Option<Value>,
    /// Only this band of percent of the people, such as spring:0-10; bands of one seed never
    /// overlap
    #[arg(
        long,
        help_heading = "Audience",
        value_name = "SEED:FROM-TO",
        value_parser = parse_sample
    )]
    sample: Option<Value>,
}

#[derive(clap::Args)]
pub struct Audience {
    #[command(flatten)]
    conditions: Conditions,
    /// Those in this saved segment; the other options narrow it
    #[arg(long, help_heading = "Audience", value_name = "NAME")]
    segment: Option<String>,
    /// Those who clicked this tracked broadcast
    #[arg(long, help_heading = "Audience", value_name = "ID")]
    clicked: Option<String>,
    /// Those whom this tracked broadcast reached, and who did not click it
    #[arg(
        long,
        help_heading = "Audience",
        value_name = "ID",
        conflicts_with = "clicked"
    )]
    not_clicked: Option<String>,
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

fn parse_sample(text: &str) -> Result<Value, &'static str> {
    let cure = "give a seed and a band of percent, such as spring:0-10";
    // The last colon ends the seed, so that a seed may have colons of its own.
    let (seed, band) = text.rsplit_once(':').ok_or(cure)?;
    let (from, to) = band.split_once('-').ok_or(cure)?;
    let from = parse_percent(from).ok_or(cure)?;
    let to = parse_percent(to).ok_or(cure)?;
    Ok(json!({"seed": seed, "from": from, "to": to}))
}

fn parse_percent(text: &str) -> Option<f64> {
    let percent = text.trim().parse().ok()?;
    (0.0..=100.0).contains(&percent).then_some(percent)
}

impl Conditions {
    pub fn add_to(&self, body: &mut Body) {
        let members = json!({
            "all": self.all.then_some(true),
            "topics": list_or_null(&self.topic),
            "users": list_or_null(&self.user),
            "subscriptions": list_or_null(&self.subscription),
            "channels": list_or_null(&self.channel),
            "except_topics": list_or_null(&self.except_topic),
            "except_users": list_or_null(&self.except_user),
            "except_destinations": list_or_null(&self.except_destination),
            "where": self.r#where,
            "sample": self.sample,
        });
        merge(body, Some("audience"), &members);
    }
}

impl Audience {
    pub fn add_to(&self, body: &mut Body) {
        self.conditions.add_to(body);
        let earlier = self.clicked.as_ref().or(self.not_clicked.as_ref());
        let after = earlier.map(|id| json!({"broadcast": id, "clicked": self.clicked.is_some()}));
        let members = json!({"segment": self.segment, "after": after});
        merge(body, Some("audience"), &members);
    }
}
