//! `fanfare vapid-key`. It reads the store itself, since the API gives no private key to anybody.

use std::path::PathBuf;

use anyhow::{Context, ensure};

use super::exit::Exit;
use super::output::say;
use super::serve::load_settings;
use crate::apps::made_vapid_key;
use crate::channel::VapidKey;
use crate::config::{DEFAULT_APP, describe, key_for, variable_for};

#[derive(clap::Args)]
pub struct Options {
    /// The app whose key to print
    #[arg(long, default_value = DEFAULT_APP)]
    app: String,
    /// The service's file of settings; FANFARE_* variables override it
    #[arg(long, short)]
    config: Option<PathBuf>,
}

pub async fn run(Options { app, config }: Options) -> anyhow::Result<Exit> {
    let settings = load_settings(config.as_deref())?;
    let setting = key_for(&app, "webpush.private_key");
    let is_given = settings
        .apps
        .get(&app)
        .is_some_and(|app| app.webpush.private_key.is_some());
    ensure!(
        !is_given,
        "the app uses the key in the {}, not one that Fanfare made",
        describe(&setting)
    );
    let key = made_vapid_key(&settings, &app).await?;
    let key = key.context(
        "this store has no VAPID key for that app; check `--app` and `store`, or run \
         `fanfare serve` once",
    )?;
    let public_key = VapidKey::parse(&key)?.public;
    say(format!("# Keep it secret. Its public key is {public_key}"));
    say(format!("{}={key}", variable_for(&setting)));
    Ok(Exit::Done)
}
