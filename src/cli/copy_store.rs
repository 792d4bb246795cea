//! `fanfare copy-store`.

use anyhow::anyhow;

use super::exit::Exit;
use super::output::{progress_bar, say};
use crate::store::copy_store;

#[derive(clap::Args)]
pub struct Options {
    // These are plain text: clap would repeat a wrong value, and that may hold a password.
    /// The store to read, such as sqlite://fanfare.db
    from: String,
    /// The empty store to fill, such as mongodb://HOST/fanfare
    to: String,
}

pub async fn run(Options { from, to }: Options) -> anyhow::Result<Exit> {
    let from = from.parse().map_err(|cure| anyhow!("FROM: {cure}"))?;
    let to = to.parse().map_err(|cure| anyhow!("TO: {cure}"))?;
    let bar = progress_bar("{wide_bar} {human_pos}/{human_len} records  {elapsed}");
    let copied = copy_store(&from, &to, |done, total| {
        bar.set_length(total);
        bar.set_position(done);
    })
    .await;
    bar.finish_and_clear();
    say(format!("Records copied: {}", copied?));
    Ok(Exit::Done)
}
