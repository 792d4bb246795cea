//! Handing one broadcast to the service, for `send` and `activity`.

use reqwest::Method;
use serde_json::Value;

use super::body::Body;
use super::client::{Client, Connection, REQUEST_TIMEOUT};
use super::exit::Exit;
use super::follow::follow_accepted;
use super::output::{items, printable, text};

#[derive(clap::Args)]
pub struct Submission {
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

impl Submission {
    pub async fn send(self, mut broadcast: Body) -> anyhow::Result<Exit> {
        if self.dry_run {
            broadcast.insert("dry_run".into(), true.into());
        }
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
            for warning in items(&accepted["warnings"]) {
                eprintln!("Warning: {}", printable(text(&warning["detail"])));
            }
            return Ok(Exit::Done);
        }
        follow_accepted(&client, &accepted, self.no_wait).await
    }
}
