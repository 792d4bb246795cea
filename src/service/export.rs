//! Exporting subscriptions or users. An export streams, so memory does not grow with it.

use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt};

use super::caller::Caller;
use super::errors::Result;
use super::selection::Selection;
use super::services::Services;
use crate::domain::Action;
use crate::import::{Format, export, export_users};
use crate::store;

/// The file, piece by piece. After an error it is incomplete.
pub type ExportedFile = BoxStream<'static, store::Result<Vec<u8>>>;

impl Services {
    pub async fn export_subscriptions(
        &self,
        caller: &Caller,
        selection: Selection,
        format: Format,
    ) -> Result<ExportedFile> {
        let walk = self.walk_selection(&caller.app, selection).await?;
        // The entry leaves out the selection, which may name a user or an address.
        self.record(caller, Action::ExportSubscriptions, None)
            .await?;
        let old_vapid_keys = caller.app.directory.old_vapid_keys.clone();
        Ok(logging_errors(export(walk, old_vapid_keys, format)))
    }

    pub async fn export_users(&self, caller: &Caller, format: Format) -> Result<ExportedFile> {
        self.record(caller, Action::ExportUsers, None).await?;
        Ok(logging_errors(
            export_users(caller.app.directory.clone(), format).await?,
        ))
    }
}

fn logging_errors(
    pieces: impl Stream<Item = store::Result<Vec<u8>>> + Send + 'static,
) -> ExportedFile {
    pieces
        .inspect_err(|error| tracing::warn!(%error, "an export was broken off"))
        .boxed()
}
