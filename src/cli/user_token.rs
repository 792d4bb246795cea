//! `fanfare user-token`. It reads the settings itself, since the API gives no secret to anybody.

use std::path::PathBuf;

use anyhow::Context;

use super::exit::Exit;
use super::output::say;
use super::serve::load_settings;
use crate::config::{DEFAULT_APP, describe, key_for};
use crate::domain::{Name, Time, UserTokens, check_user, parse_duration};

#[derive(clap::Args)]
pub struct Options {
    /// The user whom it signs in
    user: String,
    /// How long it can be used to sign in
    #[arg(long, default_value = "1h")]
    expires_in: String,
    /// The app whose `public.secret` signs it
    #[arg(long, default_value = DEFAULT_APP)]
    app: String,
    /// The service's file of settings; FANFARE_* variables override it
    #[arg(long, short)]
    config: Option<PathBuf>,
}

pub fn run(options: Options) -> anyhow::Result<Exit> {
    let user = Name::new(&options.user).context("a user's name is 1 to 255 bytes long")?;
    check_user("user", &user)?;
    let life = parse_duration(&options.expires_in);
    let life = life.context("`--expires-in` must be a duration such as 1h")?;
    let settings = load_settings(options.config.as_deref())?;
    let app = settings.apps.get(&options.app);
    let app = app.context("the settings have no such app; check `--app` and `--config`")?;
    let setting = describe(&key_for(&options.app, "public.secret"));
    let secret = app.public.secret.as_ref();
    let secret = secret.with_context(|| format!("{setting} is not set"))?;
    say(UserTokens::new(&options.app, secret).sign(&user, life, Time::system())?);
    Ok(Exit::Done)
}
