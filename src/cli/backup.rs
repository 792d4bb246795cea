//! `fanfare backup`.

use std::path::PathBuf;

use super::exit::Exit;
use super::output::say;
use super::serve::load_settings;
use crate::store::back_up;

#[derive(clap::Args)]
pub struct Options {
    /// The new file to write
    file: PathBuf,
    /// The service's file of settings; FANFARE_* variables override it
    #[arg(long, short)]
    config: Option<PathBuf>,
}

pub fn run(Options { file, config }: Options) -> anyhow::Result<Exit> {
    let settings = load_settings(config.as_deref())?;
    back_up(&settings.store, &file)?;
    say(format!(
        "Saved {}. A service that starts on it first pauses every unfinished broadcast.",
        file.display()
    ));
    Ok(Exit::Done)
}
