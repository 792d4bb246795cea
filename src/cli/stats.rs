//! `fanfare stats`.

use serde::Deserialize;

use super::client::{Client, Connection};
use super::exit::Exit;

#[derive(clap::Args)]
pub struct Stats {
    /// The first day, as YYYY-MM-DD; a broadcast counts on the UTC day on which it ended
    #[arg(long, value_name = "DAY")]
    since: Option<String>,
    /// The last day, which is included
    #[arg(long, value_name = "DAY")]
    until: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Deserialize)]
struct Figures {
    items: Vec<Row>,
}

#[derive(Default, Deserialize)]
struct Row {
    day: String,
    category: Option<String>,
    channel: String,
    success: u64,
    failed: u64,
    cancelled: u64,
    clicked: u64,
}

impl Stats {
    pub async fn run(self) -> anyhow::Result<Exit> {
        let client = Client::new(self.connection)?;
        let query = [
            ("since", self.since.as_deref()),
            ("until", self.until.as_deref()),
            ("limit", Some("1000")),
        ];
        let figures = client.fetch_up_to(usize::MAX, &["stats"], &query).await?;
        client.show(&figures, describe)?;
        Ok(Exit::Done)
    }
}

fn describe(figures: &Figures) -> String {
    if figures.items.is_empty() {
        return "Nothing was sent on those days.".into();
    }
    let mut lines = vec![format!(
        "{:12}{:8}{:>12}{:>12}{:>12}{:>12}  category",
        "day", "channel", "success", "failed", "cancelled", "clicked"
    )];
    let mut sum = Row {
        day: "all".into(),
        ..Row::default()
    };
    for row in &figures.items {
        lines.push(describe_row(row));
        sum.success += row.success;
        sum.failed += row.failed;
        sum.cancelled += row.cancelled;
        sum.clicked += row.clicked;
    }
    lines.push(describe_row(&sum));
    lines.join("\n")
}

fn describe_row(row: &Row) -> String {
    let mut line = format!(
        "{:12}{:8}{:>12}{:>12}{:>12}{:>12}",
        row.day, row.channel, row.success, row.failed, row.cancelled, row.clicked
    );
    if let Some(category) = &row.category {
        line += &format!("  {category}");
    }
    line
}
