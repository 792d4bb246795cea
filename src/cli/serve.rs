//! The commands that stay up, with their logs and signals.

use std::collections::HashMap;
use std::io::IsTerminal;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use tracing_subscriber::EnvFilter;

use super::exit::Exit;
use super::output::say;
use crate::channel::Network;
use crate::config::{Settings, describe};
use crate::node::{RunningNode, SettingsSource};
use crate::sandbox::{self, Sandbox};

/// Logs go to standard error: as text on a terminal, and as JSON lines otherwise.
fn start_logs() {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| "warn,fanfare=info".into());
    // A full disk under the log must not stop the service.
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .log_internal_errors(false);
    if std::io::stderr().is_terminal() {
        logs.with_target(false).init()
    } else {
        logs.json().flatten_event(true).with_span_list(false).init()
    }
}

/// Listens from the moment of the call, so that a signal during the start is a clean stop too.
#[cfg(unix)]
pub fn stop_requested() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    const FILE_TOO_LARGE: i32 = 25;
    // With a handler, a write past the limit on file size fails like one to a full disk, instead of
    // killing us.
    drop(signal(SignalKind::from_raw(FILE_TOO_LARGE))?);
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hangup = signal(SignalKind::hangup())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            _ = hangup.recv() => {}
        }
    })
}

#[cfg(not(unix))]
pub fn stop_requested() -> std::io::Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}

fn source_of(config: Option<&Path>) -> SettingsSource {
    let text = |os: std::ffi::OsString| os.to_string_lossy().into_owned();
    let environment: HashMap<_, _> = std::env::vars_os()
        .map(|(name, value)| (text(name), text(value)))
        .collect();
    SettingsSource {
        file: config.map(Path::to_owned),
        environment,
    }
}

pub fn load_settings(config: Option<&Path>) -> anyhow::Result<Settings> {
    source_of(config).load()
}

pub fn network_of(settings: &Settings) -> anyhow::Result<Network> {
    let network = Network::new(settings.ca_file.as_deref());
    network.map_err(|error| error.context(describe("ca_file")))
}

pub async fn serve(config: Option<&Path>, paused: bool) -> anyhow::Result<Exit> {
    let stop = stop_requested()?;
    let source = source_of(config);
    let settings = source.load()?;
    start_logs();
    let network = network_of(&settings)?;
    let show_key = |variable: &str, key: &str| {
        say(format!(
            "# A new API key. It is shown only once.\n{variable}={key}"
        ))
    };
    let node = RunningNode::start(source, settings, network, paused, show_key).await?;
    let exit = tokio::select! {
        () = stop => Exit::Done,
        () = node.supervisor.failure() => Exit::Failed,
    };
    node.stop().await;
    Ok(exit)
}

#[derive(clap::Args)]
pub struct SandboxOptions {
    /// The control port; the six after it are the providers'. 0 takes free ones
    #[arg(long, default_value_t = 9440)]
    port: u16,
    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1")]
    bind: IpAddr,
    /// The name by which the service will reach it
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// Keep its certificate and keys here, and use them again [default: a temporary directory]
    #[arg(long)]
    dir: Option<PathBuf>,
}

pub async fn sandbox(options: SandboxOptions) -> anyhow::Result<Exit> {
    let SandboxOptions {
        port,
        bind,
        host,
        dir,
    } = options;
    let stop = stop_requested()?;
    let mut temporary = None;
    let directory = match &dir {
        Some(directory) => directory,
        None => temporary.insert(tempfile::tempdir()?).path(),
    };
    let sandbox = Sandbox::start(&sandbox::Options {
        directory,
        bind,
        host: &host,
        port,
    })
    .await?;
    for (variable, value) in sandbox.settings() {
        say(format!(
            "export {variable}='{}'",
            value.replace('\'', r"'\''")
        ));
    }
    say(format!(
        "# The sandbox is controlled at {}",
        sandbox.control_url
    ));
    stop.await;
    Ok(Exit::Done)
}
