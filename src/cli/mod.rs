//! The command line.

mod activity;
mod attributes;
mod audience;
mod backup;
mod body;
mod bulk;
mod categories;
mod check;
mod client;
mod copy_store;
mod deliveries;
mod demo;
mod doctor;
mod exit;
mod follow;
mod keys;
mod message;
mod output;
mod saved;
mod segments;
mod send;
mod serve;
mod stats;
mod status;
mod steering;
mod submit;
mod templates;
mod transfer;
mod user_token;
mod users;
mod vapid;
mod webhooks;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use client::{Client, ClientError, Connection};
use exit::{EXIT_CODES, Exit};

/// Push-notification broadcasts to FCM, Web Push and APNs, with exact counts.
#[derive(Parser)]
#[command(name = "fanfare", version, after_help = EXIT_CODES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the service
    Serve {
        /// A TOML file of settings; FANFARE_* variables override it
        #[arg(long, short)]
        config: Option<PathBuf>,
        /// First pause every unfinished broadcast; for a store that was restored from a backup
        #[arg(long)]
        paused: bool,
    },
    /// Check the settings and the credentials' files, with no store and no network
    Check(check::Options),
    /// Broadcast to good, dead and fake recipients in a sandbox, and show the stats
    Demo(demo::Options),
    /// Run a strict local stand-in for the providers, and print the settings that point `serve` at
    /// it
    Sandbox(serve::SandboxOptions),
    /// Send a broadcast and follow it to its end
    Send(Box<send::Send>),
    /// Send many broadcasts, one for each line of an NDJSON file
    Bulk(bulk::Bulk),
    /// Start, update or end a Live Activity on iPhones
    #[command(subcommand)]
    Activity(Box<activity::Activity>),
    /// Show a broadcast's stats, or list the latest broadcasts
    Status(status::Status),
    /// Cancel what is left of a broadcast, of those with a reference, or of all
    Cancel(steering::Cancel),
    /// Pause a broadcast
    Pause(steering::Named),
    /// Resume a paused broadcast, or all
    Resume(steering::OneOrAll),
    /// Change a broadcast's rate in flight
    Pace(steering::Pace),
    /// Send a broadcast again, to those for whom it failed
    Retry(steering::Retry),
    /// Export a broadcast's recipients, and what became of each
    Deliveries(deliveries::Deliveries),
    /// Show the daily figures, by category and channel
    Stats(stats::Stats),
    /// Import subscriptions from CSV, NDJSON or a JSON array, gzipped or not
    Import(transfer::Import),
    /// Export subscriptions, with all that an import needs
    Export(transfer::Export),
    /// Show, change, erase, import and export users, and see what they were sent
    #[command(subcommand)]
    Users(users::Users),
    /// List attributes, and declare their types
    #[command(subcommand)]
    Attributes(attributes::Attributes),
    /// List, set and delete categories, with their caps and quiet hours
    #[command(subcommand)]
    Categories(categories::Categories),
    /// List, show, set and delete stored templates
    #[command(subcommand)]
    Templates(templates::Templates),
    /// List, show, set and delete saved segments
    #[command(subcommand)]
    Segments(segments::Segments),
    /// List the webhooks with their backlogs, or test one
    #[command(subcommand)]
    Webhooks(webhooks::Webhooks),
    /// List, make and revoke API keys
    #[command(subcommand)]
    Keys(keys::Keys),
    /// Show who did what, the newest first
    Audit(keys::Audit),
    /// Check the store, the providers' credentials and the VAPID subject
    Doctor(Connection),
    /// Print the VAPID key that Fanfare made, from the store that the settings name
    VapidKey(vapid::Options),
    /// Print a `user_token`, for trying a phone's or a browser's sign-in out
    UserToken(user_token::Options),
    /// Copy a SQLite store into a new file, while the service runs
    Backup(backup::Options),
    /// Copy a stopped store, whole, into an empty one of any kind
    CopyStore(copy_store::Options),
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
}

/// Runs the `fanfare` command with the process's arguments.
pub fn run() -> ExitCode {
    let command = Arguments::parse().command;
    let exit = run_to_end(command).unwrap_or_else(report_error);
    ExitCode::from(exit as u8)
}

fn run_to_end(command: Command) -> anyhow::Result<Exit> {
    let runtime = tokio::runtime::Runtime::new()?;
    let ending = runtime.block_on(execute(command));
    // Waiting for the remaining tasks could take for ever, for example on a read of standard input.
    runtime.shutdown_background();
    ending
}

/// Prints the error, and chooses its exit code. A closed pipe is not a failure.
fn report_error(error: anyhow::Error) -> Exit {
    let is_closed_pipe = error
        .downcast_ref::<std::io::Error>()
        .is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe);
    if is_closed_pipe {
        return Exit::Done;
    }
    eprintln!("fanfare: {}", output::printable(&format!("{error:#}")));
    if error.downcast_ref().is_some_and(ClientError::is_temporary) {
        Exit::TryAgain
    } else {
        Exit::Failed
    }
}

async fn execute(command: Command) -> anyhow::Result<Exit> {
    match command {
        Command::Serve { config, paused } => serve::serve(config.as_deref(), paused).await,
        Command::Check(options) => Ok(check::run(options).await),
        Command::Backup(options) => backup::run(options),
        Command::Demo(options) => demo::run(options).await,
        Command::Sandbox(options) => serve::sandbox(options).await,
        Command::Send(options) => options.run().await,
        Command::Bulk(options) => options.run().await,
        Command::Activity(command) => command.run().await,
        Command::Status(options) => options.run().await,
        Command::Cancel(options) => options.run().await,
        Command::Pause(named) => named.steer("pause").await,
        Command::Resume(options) => options.steer("resume", &["paused"]).await,
        Command::Pace(options) => options.run().await,
        Command::Retry(options) => options.run().await,
        Command::Deliveries(options) => options.run().await,
        Command::Stats(options) => options.run().await,
        Command::Import(options) => options.run().await,
        Command::Export(options) => options.run().await,
        Command::Users(command) => command.run().await,
        Command::Attributes(command) => command.run().await,
        Command::Categories(command) => command.run().await,
        Command::Templates(command) => command.run().await,
        Command::Segments(command) => command.run().await,
        Command::Webhooks(command) => command.run().await,
        Command::Keys(command) => command.run().await,
        Command::Audit(options) => options.run().await,
        Command::CopyStore(options) => copy_store::run(options).await,
        Command::Doctor(connection) => doctor::run(&Client::new(connection)?).await,
        Command::UserToken(options) => user_token::run(options),
        Command::VapidKey(options) => vapid::run(options).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "fanfare", &mut script);
            output::say(String::from_utf8(script)?);
            Ok(Exit::Done)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Commands share groups of options, so a name can clash in one that no other test runs.
    #[test]
    fn no_options_clash() {
        Arguments::command().debug_assert();
    }
}
