//! `fanfare deliveries`.

use super::client::parse_name;
use super::exit::Exit;
use super::transfer::Download;

#[derive(clap::Args)]
pub struct Deliveries {
    /// The broadcast's id
    #[arg(value_parser = parse_name)]
    id: String,
    /// Only those with this outcome
    #[arg(long, value_parser = ["success", "failed", "cancelled", "pending"])]
    outcome: Option<String>,
    /// Only those who failed or were cancelled for this reason, such as gone
    #[arg(long)]
    reason: Option<String>,
    /// Only on this channel
    #[arg(long, value_parser = ["fcm", "webpush", "apns"])]
    channel: Option<String>,
    /// Only those whose device reported this; received includes clicked
    #[arg(long, value_parser = ["received", "clicked", "none"])]
    engagement: Option<String>,
    #[command(flatten)]
    download: Download,
}

impl Deliveries {
    pub async fn run(self) -> anyhow::Result<Exit> {
        let route = ["broadcasts", &self.id, "deliveries", "export"];
        let query = [
            ("outcome", self.outcome),
            ("reason", self.reason),
            ("channel", self.channel),
            ("engagement", self.engagement),
        ];
        self.download.run("Deliveries", &route, &query).await
    }
}
