//! What the commands print. Results go to standard output, and progress to standard error if that
//! is a terminal.

use std::fmt::{Display, Write as _};
use std::io::Write;

use indicatif::{ProgressBar, ProgressStyle};
use serde_json::Value;

use crate::domain::{BroadcastStats, Cause, Engagement, excerpt};
use crate::engine::Waiting;
use crate::http::BroadcastView;

/// Unlike `println!`, it takes a closed pipe calmly.
pub fn say(text: impl Display) {
    writeln!(std::io::stdout(), "{text}").ok();
}

/// Users' and providers' text must not steer the terminal.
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

/// A line for each of a list's items.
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
    broadcast.name.as_ref().map_or(title.clone(), |name| {
        format!("{}: {title}", excerpt(&name.0))
    })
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
        "Broadcast {}: {}\n{}\n\n{:8}",
        broadcast.id,
        broadcast.state,
        title_of(broadcast),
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
        text.extend(
            [
                total, success, failed, gone_410, cancelled, pending, attempts,
            ]
            .map(|count| format!("{count:>10}")),
        );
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
    for (
        line,
        Waiting {
            cause,
            destination,
            until,
        },
    ) in broadcast.waiting.iter().flatten().enumerate()
    {
        let gap = if line == 0 { "\n\n" } else { "\n" };
        let until = until.iter().map(|time| format!(", until {time}"));
        write!(
            text,
            "{gap}Waiting on {destination}: {}{}",
            <&str>::from(cause),
            String::from_iter(until)
        )
        .ok();
    }
    if broadcast
        .waiting
        .iter()
        .flatten()
        .any(|waiting| waiting.cause == Cause::Credentials)
    {
        text += "\nThe provider refuses the app's credentials. `fanfare doctor` says why, and once they are mended, those \
                 who wait are sent to.";
    }
    if let Some(correction) = &broadcast.replaced_by {
        write!(text, "\n\nReplaced by {correction}").ok();
    }
    if !broadcast.retries.is_empty() {
        write!(text, "\n\nRetries: {}", broadcast.retries.join(", ")).ok();
    }
    text.extend(
        broadcast
            .warnings
            .iter()
            .map(|warning| format!("\n\nWarning: {}", warning.detail)),
    );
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
    let variants = variants.map(|(name, one)| {
        format!(
            "\nVariant {}: {}",
            excerpt(&name.0),
            line(&one.stats, one.engagement)
        )
    });
    let lines: String = whole.into_iter().chain(variants).collect();
    if lines.is_empty() {
        lines
    } else {
        format!("\n{lines}")
    }
}
