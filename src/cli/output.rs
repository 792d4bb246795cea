//! What the commands print. Results go to standard output, and progress to standard error if that is a terminal.

use std::fmt::{Display, Write as _};
use std::io::Write;

use indicatif::{ProgressBar, ProgressStyle};

use crate::api::BroadcastView;
use crate::domain::{BroadcastStats, excerpt};

/// Unlike `println!`, it takes a closed pipe calmly.
pub fn say(text: impl Display) {
    writeln!(std::io::stdout(), "{text}").ok();
}

/// Users' and providers' text must not steer the terminal.
pub fn printable(text: &str) -> String {
    text.replace(|letter: char| letter.is_control() && letter != '\n', "\u{fffd}")
}

pub fn progress_bar(template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(0).with_style(style)
}

pub fn title_of(broadcast: &BroadcastView) -> String {
    let shown = broadcast.notification.iter().flat_map(|shown| [&shown.title, &shown.body]);
    shown.flatten().find(|text| !text.is_empty()).map_or("(no notification)".into(), |text| excerpt(text))
}

pub fn describe_broadcast(broadcast: &BroadcastView) -> String {
    let columns = ["total", "success", "failed", "gone_410", "cancelled", "pending", "attempts"];
    let mut text = format!("Broadcast {}: {}\n{}\n\n{:8}", broadcast.id, broadcast.state, title_of(broadcast), "");
    text.extend(columns.map(|name| format!("{name:>10}")));
    let channels = broadcast.channels.iter().map(|(channel, stats)| (channel.name(), stats));
    for (name, stats) in channels.chain([("all", &broadcast.stats)]) {
        let BroadcastStats { total, success, failed, gone_410, cancelled, pending, attempts, .. } = stats;
        write!(text, "\n{name:8}").ok();
        text.extend(
            [total, success, failed, gone_410, cancelled, pending, attempts].map(|count| format!("{count:>10}")),
        );
    }
    let failures = broadcast.stats.failures.iter().map(|(reason, count)| format!("{} {count}", <&str>::from(reason)));
    let failures: Vec<_> = failures.collect();
    if !failures.is_empty() {
        write!(text, "\n\nFailures: {}", failures.join(", ")).ok();
    }
    text.extend(broadcast.warnings.iter().map(|warning| format!("\n\nWarning: {}", warning.detail)));
    text
}
