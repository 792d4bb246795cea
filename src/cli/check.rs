//! Checks the settings before they reach a node.

use std::path::{Path, PathBuf};

use anyhow::Context;

use super::exit::Exit;
use super::output::{printable, say};
use super::serve::{load_settings, network_of};
use crate::apps::check_credentials;
use crate::config::{Settings, describe};
use crate::store::check_url;

#[derive(clap::Args)]
pub struct Options {
    /// A TOML file of settings; FANFARE_* variables override it
    #[arg(long, short)]
    config: Option<PathBuf>,
}

pub async fn run(options: Options) -> Exit {
    match check(options.config.as_deref()).await {
        Ok(settings) => {
            let apps: Vec<_> = settings.apps.into_keys().collect();
            say(format!("The settings are valid. Apps: {}", apps.join(", ")));
            Exit::Done
        }
        Err(error) => {
            eprintln!("fanfare: {}", printable(&format!("{error:#}")));
            Exit::BadUsage
        }
    }
}

async fn check(config: Option<&Path>) -> anyhow::Result<Settings> {
    let settings = load_settings(config)?;
    check_url(&settings.store).with_context(|| describe("store"))?;
    check_credentials(&settings, &network_of(&settings)?).await?;
    Ok(settings)
}
