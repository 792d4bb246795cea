//! A device's report that a tracked message arrived, or was clicked.

use super::errors::Result;
use super::services::Services;
use crate::apps::App;
use crate::domain::{DeviceReport, Invalid, Refusal};

const MAX_ACTION_BYTES: usize = 255;

impl Services {
    /// Stores a device's report. It needs no key, since the receipt is signed. `action` is the
    /// button that was clicked.
    pub async fn note_receipt(
        &self,
        app: &App,
        receipt: &str,
        is_click: bool,
        action: Option<String>,
    ) -> Result<()> {
        let Some(receipt) = self.engine.receipt_key.read(&app.name, receipt) else {
            let detail = "this app did not issue that receipt; pass on a tracked message's \
                          `receipt` unchanged";
            return Err(Refusal::forbidden("invalid_receipt", detail).about("receipt"));
        };
        if action
            .as_ref()
            .is_some_and(|action| action.len() > MAX_ACTION_BYTES)
        {
            let detail = format!("`action` is a button's id, of at most {MAX_ACTION_BYTES} bytes");
            return Err(Invalid::new("invalid_value", "action", detail).into());
        }
        self.require_store()?;
        // A browser gives an empty action for a click on the notification itself.
        let action = action.filter(|action| !action.is_empty());
        Ok(self
            .store
            .note_report(
                &app.name,
                DeviceReport {
                    receipt,
                    is_click,
                    action,
                },
            )
            .await?)
    }
}
