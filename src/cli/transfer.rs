//! `fanfare import` and `fanfare export`, and the same for users.

use std::io::Cursor;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use async_compression::tokio::bufread::GzipDecoder;
use futures::TryStreamExt;
use indicatif::ProgressBar;
use reqwest::{Body, Method, header};
use tokio::fs::File;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio_util::io::{InspectReader, ReaderStream};

use super::client::{Client, ClientError, Connection};
use super::exit::Exit;
use super::output::{progress_bar, say};
use crate::import::{Report, RowError, TELLING_BYTES, is_json};

const SHOWN_ERRORS: usize = 20;
const CHUNK_BYTES: usize = 64 << 10;

type Bytes = Box<dyn AsyncRead + Send + Unpin>;

#[derive(clap::Args)]
pub struct Import {
    /// The channel of tokens whose rows do not tell it
    #[arg(long, value_parser = ["fcm", "apns"])]
    channel: Option<String>,
    /// The public key that its browsers subscribed under, if that is one of webpush.old_keys
    #[arg(long)]
    vapid_key: Option<String>,
    /// What becomes of an address that is known
    #[arg(long, value_parser = ["skip", "update"], default_value = "skip")]
    on_conflict: String,
    #[command(flatten)]
    upload: Upload,
}

#[derive(clap::Args)]
pub struct Upload {
    /// The file, or - for standard input
    file: PathBuf,
    /// Where the file has a part under a name of its own, such as token=deviceToken or
    /// user=owner.id; may be repeated
    #[arg(long, value_name = "PART=NAME")]
    map: Vec<String>,
    /// The encoding of a file that is not UTF-8 and has no byte-order mark, such as windows-1252
    #[arg(long)]
    encoding: Option<String>,
    /// What an empty cell does to an attribute that is stored [default: keep]
    #[arg(long, value_parser = ["keep", "remove"])]
    empty: Option<String>,
    /// How to read a date such as 01/02/2026
    #[arg(long, value_parser = ["day_first", "month_first"])]
    date_order: Option<String>,
    /// Report, and store nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    connection: Connection,
}

/// Returns the first bytes, and a reader that still begins with them.
async fn peek(mut bytes: Bytes) -> std::io::Result<(Vec<u8>, Bytes)> {
    let mut head = Vec::new();
    (&mut bytes)
        .take(TELLING_BYTES as u64)
        .read_to_end(&mut head)
        .await?;
    Ok((head.clone(), Box::new(Cursor::new(head).chain(bytes))))
}

/// Returns the unpacked file and its media type, which its beginning tells better than its name
/// does.
async fn open(path: &Path, bar: ProgressBar) -> std::io::Result<(Bytes, &'static str)> {
    let raw: Bytes = if path == "-" {
        Box::new(tokio::io::stdin())
    } else {
        let file = File::open(path).await?;
        bar.set_length(file.metadata().await?.len());
        Box::new(file)
    };
    let counted = InspectReader::new(raw, move |read| bar.inc(read.len() as u64));
    let (mut head, mut bytes) = peek(Box::new(counted)).await?;
    if head.starts_with(&[0x1f, 0x8b]) {
        let mut unpacked = GzipDecoder::new(BufReader::new(bytes));
        unpacked.multiple_members(true);
        (head, bytes) = peek(Box::new(unpacked)).await?;
    }
    let media_type = if is_json(&head) {
        "application/json"
    } else {
        "text/csv"
    };
    Ok((bytes, media_type))
}

impl Import {
    pub async fn run(self) -> anyhow::Result<Exit> {
        let query = [
            ("channel", self.channel),
            ("vapid_key", self.vapid_key),
            ("on_conflict", Some(self.on_conflict)),
        ];
        self.upload.run(&["subscriptions", "import"], &query).await
    }
}

impl Upload {
    pub async fn run(
        self,
        route: &[&str],
        query: &[(&str, Option<String>)],
    ) -> anyhow::Result<Exit> {
        let client = Client::new(self.connection)?;
        let bar = progress_bar("{wide_bar} {bytes}/{total_bytes}  {elapsed}");
        let cannot_read = format!("cannot read {}", self.file.display());
        let (bytes, media_type) = open(&self.file, bar.clone())
            .await
            .context(cannot_read.clone())?;
        let read_error = Arc::new(std::sync::OnceLock::new());
        let noted = read_error.clone();
        let chunks = ReaderStream::with_capacity(bytes, CHUNK_BYTES)
            .inspect_err(move |error| _ = noted.set(error.to_string()));
        let charset = self
            .encoding
            .map(|encoding| format!("; charset={encoding}"))
            .unwrap_or_default();
        let map = Some(self.map.join(",")).filter(|pairs| !pairs.is_empty());
        let request = client
            .request(Method::POST, route)
            .query(query)
            .query(&[("map", map)])
            .query(&[("empty", self.empty), ("date_order", self.date_order)])
            .query(&[("dry_run", self.dry_run)])
            .header(header::CONTENT_TYPE, format!("{media_type}{charset}"))
            .body(Body::wrap_stream(chunks));
        let reply = client.fetch(request).await;
        bar.finish_and_clear();
        if let Some(error) = read_error.get() {
            anyhow::bail!("{cannot_read} to its end: {error}; import it again once it is mended");
        }
        let report = client.show(&reply?, |report| describe(report, self.dry_run))?;
        Ok(if report.rejected > 0 {
            Exit::PartlyFailed
        } else {
            Exit::Done
        })
    }
}

fn describe(report: &Report, dry_run: bool) -> String {
    let Report {
        created,
        updated,
        revived,
        skipped,
        rejected,
        ignored,
        types,
        errors,
        warnings,
    } = report;
    let mut lines = vec![format!(
        "{created} created, {updated} updated, {skipped} skipped, {rejected} rejected"
    )];
    if *revived > 0 {
        lines.push(format!(
            "{revived} revived: they had been switched off, and are \
             active again."
        ));
    }
    if dry_run {
        lines.push("This was a dry run: nothing was stored.".into());
    }
    if !ignored.is_empty() {
        let names: Vec<_> = ignored.iter().map(String::as_str).collect();
        lines.push(format!("Ignored: {}", names.join(", ")));
    }
    if !types.is_empty() {
        let types: Vec<_> = types
            .iter()
            .map(|(name, kind)| format!("{name} ({kind})"))
            .collect();
        lines.push(format!("Attributes: {}", types.join(", ")));
    }
    for error in errors.iter().take(SHOWN_ERRORS) {
        lines.push(format!("Line {}: {}", error.line, error.detail));
    }
    if errors.len() > SHOWN_ERRORS {
        lines.push("With --json, up to 1,000 errors are listed.".into());
    }
    for RowError { line, detail, .. } in warnings.iter().take(SHOWN_ERRORS) {
        lines.push(format!("Warning, line {line}: {detail}"));
    }
    lines.join("\n")
}

#[derive(clap::Args)]
pub struct Export {
    /// Only those with this topic
    #[arg(long)]
    topic: Option<String>,
    /// Only this user's
    #[arg(long)]
    user: Option<String>,
    /// Only on this channel
    #[arg(long, value_parser = ["fcm", "webpush", "apns"])]
    channel: Option<String>,
    /// Only with this status
    #[arg(long, value_parser = ["active", "gone", "invalid"])]
    status: Option<String>,
    /// Only those who match this filter, such as '{"plan": "pro"}'
    #[arg(long, value_name = "JSON")]
    r#where: Option<String>,
    /// Only those that were deactivated at this RFC 3339 time or later
    #[arg(long)]
    inactive_since: Option<String>,
    /// Only the one with this token, installation id or endpoint
    #[arg(long)]
    address: Option<String>,
    #[command(flatten)]
    download: Download,
}

#[derive(clap::Args)]
pub struct Download {
    /// The file to write [default: standard output]
    file: Option<PathBuf>,
    /// [default: csv if the file's name ends so, else ndjson]
    #[arg(long, value_parser = ["ndjson", "csv"])]
    format: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

impl Export {
    pub async fn run(self) -> anyhow::Result<Exit> {
        let Self {
            topic,
            user,
            channel,
            status,
            r#where,
            inactive_since,
            address,
            download,
        } = self;
        let query = [
            ("topic", topic),
            ("user", user),
            ("channel", channel),
            ("status", status),
            ("where", r#where),
            ("inactive_since", inactive_since),
            ("address", address),
        ];
        download
            .run("Subscriptions", &["subscriptions", "export"], &query)
            .await
    }
}

impl Download {
    pub async fn run(
        self,
        what: &str,
        route: &[&str],
        query: &[(&str, Option<String>)],
    ) -> anyhow::Result<Exit> {
        let json = self.connection.json;
        let path = self.file.filter(|path| path != "-");
        let named_csv = path
            .as_ref()
            .and_then(|path| path.extension())
            .is_some_and(|end| end.eq_ignore_ascii_case("csv"));
        let is_csv = self.format.map_or(named_csv, |format| format == "csv");
        let client = Client::new(self.connection)?;
        let media_type = if is_csv {
            "text/csv"
        } else {
            "application/x-ndjson"
        };
        let request = client
            .request(Method::GET, route)
            .query(query)
            .header(header::ACCEPT, media_type);
        let response = client.send(request).await?;
        let Some(path) = path else {
            copy(response, tokio::io::stdout()).await?;
            return Ok(Exit::Done);
        };

        // The file holds secrets, so only its owner may read it. It gets its name only once it is
        // complete.
        let cannot_write = || format!("cannot write {}", path.display());
        let draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))
            .with_context(cannot_write)?;
        let lines = copy(response, File::from_std(draft.reopen()?)).await?;
        let header_lines = usize::from(is_csv);
        let count = lines - header_lines;
        draft.persist(&path).with_context(cannot_write)?;
        say(if json {
            format!(r#"{{"exported":{count}}}"#)
        } else {
            format!("{what} exported: {count}")
        });
        Ok(Exit::Done)
    }
}

/// Returns the number of lines.
async fn copy(
    mut response: reqwest::Response,
    mut output: impl AsyncWrite + Unpin,
) -> anyhow::Result<usize> {
    let bar = progress_bar("{spinner} {human_pos} lines  {elapsed}");
    let mut lines = 0;
    while let Some(chunk) = response
        .chunk()
        .await
        .map_err(ClientError::Unreachable)
        .context("the export broke off")?
    {
        output.write_all(&chunk).await?;
        lines += chunk.iter().filter(|byte| **byte == b'\n').count();
        bar.set_position(lines as u64);
    }
    output.flush().await?;
    bar.finish_and_clear();
    Ok(lines)
}
