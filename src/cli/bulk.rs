//! `fanfare bulk`: a broadcast for each line of a file. Results are printed as they come, so a
//! file of any length takes little memory, and a run that breaks off has said how far it got.

use std::io::BufRead;
use std::path::PathBuf;

use anyhow::Context;
use reqwest::{Method, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::body::open_text;
use super::client::{Client, ClientError, Connection, REQUEST_TIMEOUT};
use super::exit::Exit;
use super::output::{printable, say, text};
use crate::domain::Query;

/// The service takes no more in one request.
const BATCH_LINES: usize = 1000;
/// This is well below the service's limit for a body, so only a single line can exceed that.
const BATCH_BYTES: usize = 1 << 20;

#[derive(clap::Args)]
#[command(
    after_help = "It returns once all are stored, and names each line that failed. With \
                        --json, it prints one line of JSON for each line of the file. Give each \
                        broadcast an `idempotency_key`, and the file can safely be sent again."
)]
pub struct Bulk {
    /// The file, with a broadcast as JSON on each line, or - for standard input
    file: PathBuf,
    #[command(flatten)]
    connection: Connection,
}

struct Line {
    number: usize,
    /// The broadcast, or why the line is not one.
    broadcast: Result<Value, String>,
}

/// What became of one line.
#[derive(Serialize, Deserialize)]
struct Outcome {
    /// The service's reply does not have the line's number.
    #[serde(default)]
    line: usize,
    status: u16,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Value>,
}

impl Outcome {
    fn failure(status: StatusCode, code: &str, detail: &str) -> Self {
        Self {
            line: 0,
            status: status.as_u16(),
            id: None,
            error: Some(json!({"code": code, "detail": detail})),
        }
    }
}

#[derive(Deserialize)]
struct BulkReply {
    items: Vec<Outcome>,
}

impl Bulk {
    pub async fn run(self) -> anyhow::Result<Exit> {
        let cannot_read = || format!("cannot read {}", self.file.display());
        let file = open_text(&self.file).with_context(cannot_read)?;
        let mut sender = Sender {
            prints_json: self.connection.json,
            client: Client::new(self.connection)?,
            batch: Vec::new(),
            batch_bytes: 0,
            accepted: 0,
            failed: 0,
        };
        for (number, bytes) in (1..).zip(file.split(b'\n')) {
            let bytes = bytes
                .with_context(cannot_read)
                .with_context(|| sender.progress())?;
            if !bytes.trim_ascii().is_empty() {
                sender.add(number, &bytes).await?;
            }
        }
        sender.finish().await
    }
}

fn parse_line(bytes: &[u8]) -> Result<Value, String> {
    // A line may hold a filter, so it is read as strictly as one.
    match serde_json::from_slice::<Query>(bytes) {
        Ok(Query(broadcast)) if broadcast.is_object() => Ok(broadcast),
        Ok(_) => Err("the line must be one JSON object".into()),
        Err(error) => {
            // The parser saw only this line, so its own line number would mislead.
            let cause = error.to_string().replace("at line 1 column", "at column");
            Err(format!("the line cannot be read as JSON: {cause}"))
        }
    }
}

/// Gathers lines into requests. It sends one request at a time, so that lines with the same
/// reference are taken in the file's order.
struct Sender {
    client: Client,
    prints_json: bool,
    batch: Vec<Line>,
    batch_bytes: usize,
    accepted: usize,
    failed: usize,
}

impl Sender {
    async fn add(&mut self, number: usize, bytes: &[u8]) -> anyhow::Result<()> {
        if self.batch_bytes + bytes.len() > BATCH_BYTES {
            self.send_batch().await?;
        }
        let broadcast = parse_line(bytes);
        self.batch.push(Line { number, broadcast });
        self.batch_bytes += bytes.len();
        if self.batch.len() == BATCH_LINES {
            self.send_batch().await?;
        }
        Ok(())
    }

    async fn finish(mut self) -> anyhow::Result<Exit> {
        self.send_batch().await?;
        if !self.prints_json {
            say(self.progress());
        }
        Ok(if self.failed > 0 {
            Exit::PartlyFailed
        } else {
            Exit::Done
        })
    }

    async fn send_batch(&mut self) -> anyhow::Result<()> {
        let lines = std::mem::take(&mut self.batch);
        self.batch_bytes = 0;
        if lines.is_empty() {
            return Ok(());
        }
        let broadcasts: Vec<_> = lines
            .iter()
            .filter_map(|line| line.broadcast.as_ref().ok())
            .collect();
        let answers = post(&self.client, &broadcasts).await;
        let answers = answers.map_err(|error| self.explain_stop(error, &lines))?;
        let mut answers = answers.into_iter();
        for line in &lines {
            let mut outcome = match &line.broadcast {
                Ok(_) => answers.next().context("the answer has too few items")?,
                Err(detail) => Outcome::failure(StatusCode::BAD_REQUEST, "invalid_json", detail),
            };
            outcome.line = line.number;
            self.report(&outcome);
        }
        Ok(())
    }

    /// Says where to go on from, since sending the whole file again may repeat its beginning.
    fn explain_stop(&self, error: anyhow::Error, lines: &[Line]) -> anyhow::Error {
        let first = lines.first().map_or(0, |line| line.number);
        let last = lines.last().map_or(0, |line| line.number);
        let mut place = format!("stopped at line {first}, with {}", self.progress());
        if error.downcast_ref().is_some_and(ClientError::is_temporary) {
            place += &format!("; lines {first} to {last} may have been stored");
        }
        error.context(place)
    }

    fn report(&mut self, outcome: &Outcome) {
        match outcome.error {
            Some(_) => self.failed += 1,
            None => self.accepted += 1,
        }
        if self.prints_json {
            say(json!(outcome));
        } else if let Some(problem) = &outcome.error {
            let detail = printable(text(&problem["detail"]));
            say(format!("Line {}: {detail}", outcome.line));
        }
    }

    fn progress(&self) -> String {
        format!("{} accepted, {} failed", self.accepted, self.failed)
    }
}

/// Returns an outcome for each broadcast, in their order.
async fn post(client: &Client, broadcasts: &[&Value]) -> anyhow::Result<Vec<Outcome>> {
    if broadcasts.is_empty() {
        return Ok(Vec::new());
    }
    let request = client
        .request(Method::POST, &["broadcasts", "bulk"])
        .json(&json!({"broadcasts": broadcasts}))
        .timeout(REQUEST_TIMEOUT);
    let response = request.send().await.map_err(ClientError::Unreachable)?;
    let status = response.status();
    // A very long line travels alone, so this refusal concerns no other.
    if status == StatusCode::PAYLOAD_TOO_LARGE && broadcasts.len() == 1 {
        let detail = "the line is longer than the service allows";
        return Ok(vec![Outcome::failure(status, "body_too_large", detail)]);
    }
    let response = client.check(response).await?;
    let reply: BulkReply = response.json().await.map_err(ClientError::Unreachable)?;
    Ok(reply.items)
}
