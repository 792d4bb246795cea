//! Importing a file of subscriptions or of users. The file is checked as a whole before any row is
//! stored.

use super::caller::Caller;
use super::errors::Result;
use super::services::Services;
use crate::directory::OnConflict;
use crate::domain::{Action, Channel, DateOrder, Refusal};
use crate::import::{
    CellRules, CheckedImport, EmptyCells, Fallback, Import, Mapping, Report, Source, Spool, Subject,
};

pub struct ImportOptions {
    pub subject: Subject,
    pub source: Source,
    /// Where the file has parts under names of its own, such as `user:customer_id`.
    pub map: Option<String>,
    pub on_conflict: OnConflict,
    /// The channel of the tokens whose rows do not tell it.
    pub channel: Option<Channel>,
    /// The public key that the file's browsers subscribed under.
    pub vapid_key: Option<String>,
    pub empty: EmptyCells,
    pub date_order: Option<DateOrder>,
    pub dry_run: bool,
}

/// An import whose options are sound, and whose file has yet to arrive.
pub struct PlannedImport(Import);

/// An import whose file has passed as a whole.
pub struct ApprovedImport {
    checked: CheckedImport,
    dry_run: bool,
}

impl Services {
    pub async fn plan_import(
        &self,
        caller: &Caller,
        options: ImportOptions,
    ) -> Result<PlannedImport> {
        let app = &caller.app;
        let vapid_key = options
            .vapid_key
            .map(|key| app.hosts.identities.check_vapid_key(&key))
            .transpose()?;
        let mapping = Mapping::new(options.subject, options.map.as_deref().unwrap_or_default())?;
        let declared = self.store.declarations(&app.name).await?;
        Ok(PlannedImport(Import {
            directory: app.directory.clone(),
            hosts: app.hosts.clone(),
            fallback: Fallback {
                channel: options.channel,
                vapid_key,
            },
            mapping,
            source: options.source,
            cell_rules: CellRules {
                declared,
                empty: options.empty,
                date_order: options.date_order,
            },
            on_conflict: options.on_conflict,
            dry_run: options.dry_run,
        }))
    }

    pub async fn approve_import(
        &self,
        caller: &Caller,
        planned: PlannedImport,
        file: Spool,
    ) -> Result<ApprovedImport> {
        let PlannedImport(import) = planned;
        let dry_run = import.dry_run;
        let action = match import.mapping.subject {
            Subject::Users => Action::ImportUsers,
            Subject::Subscriptions => Action::ImportSubscriptions,
        };
        let checked = import.check(file).await?;
        if !dry_run {
            self.record(caller, action, None).await?;
        }
        Ok(ApprovedImport { checked, dry_run })
    }
}

impl ApprovedImport {
    pub fn rows(&self) -> u64 {
        self.checked.rows
    }

    /// Stores the rows. `on_progress` is told how many have been dealt with.
    pub async fn run(self, on_progress: impl FnMut(u64)) -> Result<Report> {
        let (report, ending) = self.checked.run(on_progress).await;
        let Err(error) = ending else {
            return Ok(report);
        };
        let mut refusal = Refusal::from(error);
        let stored = report.created + report.updated;
        if stored > 0 && !self.dry_run {
            refusal.detail += &format!(
                ". The rows before that are stored ({stored}), and the import can be run again"
            );
        }
        Err(refusal)
    }
}
