//! What the commands print. Results go to standard output, and progress to standard error if that
//! is a terminal.

use std::fmt::{Display, Write as _};
use std::io::Write;

use indicatif::{ProgressBar, ProgressStyle};
use serde_json::{Value, json};

use crate::domain::{BroadcastStats, Cause, Engagement, excerpt};
use crate::http::BroadcastView;
use crate::service::Waiting;

/// Prints a line. Unlike `println!`, it does not panic if the pipe is closed.
pub fn say(text: impl Display) {
    writeln!(std::io::stdout(), "{text}").ok();
}

/// Replaces control characters, since users' and providers' text must not steer the terminal.
pub fn printable(text: &str) -> String {
    text.replace(
        |letter: char| letter.is_control() && letter != '\n',
        "\u{fffd}",
    )
}

pub fn progress_bar(template: &str) -> ProgressBar {
    let style =
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(0).with_style(style)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Returns a line for each of a list's items.
pub fn describe_list(list: &Value, if_empty: &str, line: impl Fn(&Value) -> String) -> String {
    items(&list["items"])
        .map(line)
        .reduce(|a, b| a + "\n" + &b)
        .unwrap_or(if_empty.into())
}

pub fn title_of(broadcast: &BroadcastView) -> String {
    let of_variants = broadcast
        .variants
        .iter()
        .flatten()
        .flat_map(|variant| &variant.notification);
    let mut shown = broadcast
        .notification
        .iter()
        .chain(of_variants)
        .flat_map(|shown| [&shown.title, &shown.body])
        .flatten();
    let title = shown
        .find(|text| !text.is_empty())
        .map_or("(no notification)".into(), |text| excerpt(text));
    match &broadcast.name {
        Some(name) => format!("{}: {title}", excerpt(&name.0)),
        None => title,
    }
}

pub fn describe_broadcast(broadcast: &BroadcastView) -> String {
    let columns = [
        "total",
        "success",
        "failed",
        "gone_410",
        "cancelled",
        "pending",
        "attempts",
    ];
    let mut text = format!(
        "Broadcast {}: {}\n{}{}\n\n{:8}",
        broadcast.id,
        broadcast.state,
        title_of(broadcast),
        describe_options(&json!(broadcast)),
        ""
    );
    text.extend(columns.map(|name| format!("{name:>10}")));
    let channels = broadcast
        .channels
        .iter()
        .map(|(channel, stats)| (channel.name(), stats));
    for (name, stats) in channels.chain([("all", &broadcast.stats)]) {
        let BroadcastStats {
            total,
            success,
            failed,
            gone_410,
            cancelled,
            pending,
            attempts,
            ..
        } = stats;
        write!(text, "\n{name:8}").ok();
        for count in [
            total, success, failed, gone_410, cancelled, pending, attempts,
        ] {
            write!(text, "{count:>10}").ok();
        }
    }
    for (label, counts) in [
        ("Failures", &broadcast.stats.failures),
        ("Cancelled", &broadcast.stats.cancellations),
    ] {
        let counts: Vec<_> = counts
            .iter()
            .map(|(reason, count)| format!("{} {count}", <&str>::from(reason)))
            .collect();
        if !counts.is_empty() {
            write!(text, "\n\n{label}: {}", counts.join(", ")).ok();
        }
    }
    text += &describe_engagement(broadcast);
    text += &describe_waiting(broadcast);
    if let Some(correction) = &broadcast.replaced_by {
        write!(text, "\n\nReplaced by {correction}").ok();
    }
    if !broadcast.retries.is_empty() {
        write!(text, "\n\nRetries: {}", broadcast.retries.join(", ")).ok();
    }
    for warning in &broadcast.warnings {
        write!(text, "\n\nWarning: {}", warning.detail).ok();
    }
    text
}

/// Returns a line for each of the optional members that tell one broadcast from its like.
fn describe_options(broadcast: &Value) -> String {
    let activity = &broadcast["live_activity"];
    let options = [
        ("Reference", &broadcast["reference"]),
        ("Sends in this digest", &broadcast["digest_count"]),
        ("Live Activity", &activity["id"]),
        ("Event", &activity["event"]),
        ("Template", &broadcast["template_name"]),
        ("Segment", &broadcast["audience"]["segment"]),
        ("Follows up", &broadcast["audience"]["after"]["broadcast"]),
        ("Most recipients allowed", &broadcast["max_recipients"]),
    ];
    let mut lines = String::new();
    for (label, value) in options {
        let shown = match value {
            Value::Null => continue,
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        write!(lines, "\n{label}: {shown}").ok();
    }
    lines
}

fn describe_waiting(broadcast: &BroadcastView) -> String {
    let mut text = String::new();
    let mut is_refused = false;
    for waiting in broadcast.waiting.iter().flatten() {
        let Waiting {
            cause,
            destination,
            until,
        } = waiting;
        let gap = if text.is_empty() { "\n\n" } else { "\n" };
        write!(
            text,
            "{gap}Waiting on {destination}: {}",
            <&str>::from(cause)
        )
        .ok();
        if let Some(time) = until {
            write!(text, ", until {time}").ok();
        }
        is_refused |= *cause == Cause::Credentials;
    }
    if is_refused {
        text += "\nThe provider refuses the app's credentials. `fanfare doctor` says why, and \
                 once they are mended, those who wait are sent to.";
    }
    text
}

fn describe_engagement(broadcast: &BroadcastView) -> String {
    let line = |stats: &BroadcastStats, engagement: Option<Engagement>| {
        let reported = engagement.map(|Engagement { received, clicked }| {
            let rate = 100.0 * clicked as f64 / stats.success.max(clicked).max(1) as f64;
            format!(", {received} received, {clicked} clicked ({rate:.1} %)")
        });
        format!(
            "{} of {} sent{}",
            stats.success,
            stats.total,
            reported.unwrap_or_default()
        )
    };
    let whole = broadcast
        .engagement
        .map(|all| format!("\nEngagement: {}", line(&broadcast.stats, Some(all))));
    let variants = broadcast.variant_stats.iter().flatten();
    let variants = variants.map(|(name, variant)| {
        format!(
            "\nVariant {}: {}",
            excerpt(&name.0),
            line(&variant.stats, variant.engagement)
        )
    });
    let lines: String = whole.into_iter().chain(variants).collect();
    if lines.is_empty() {
        lines
    } else {
        format!("\n{lines}")
    }
}
