//! Runs all of the doctor's checks. Those of the store and the settings are here too.

use super::damage::check_records;
use super::finding::{Check, Diagnosis, Level};
use super::providers::check_providers;
use super::vapid::{check_old_keys, check_subject};
use crate::apps::SettingsState;
use crate::service::caller::Caller;
use crate::service::services::Services;
use crate::store::Store;

impl Services {
    pub async fn diagnose(&self, caller: &Caller) -> Diagnosis {
        let app = &caller.app;
        let (store, records, providers) = tokio::join!(
            check_store(&*self.store),
            check_records(app),
            check_providers(app, &self.engine)
        );
        let mut checks = vec![store];
        checks.extend(check_risks(&*self.store).await);
        let settings_state = self.apps.settings_state.lock().clone();
        checks.extend(check_settings(settings_state));
        checks.extend(records);
        checks.extend(providers);
        checks.push(check_subject(app));
        checks.extend(check_old_keys(app, &*self.store).await);
        let ok = checks.iter().all(|check| check.level != Level::Failed);
        Diagnosis { ok, checks }
    }
}

/// If the store cannot be read, this finds nothing, and the store's own check says why.
async fn check_risks(store: &dyn Store) -> Vec<Check> {
    let risks = store.risks().await.unwrap_or_default();
    risks
        .into_iter()
        .map(|risk| Check::new("store", Level::Warning, risk.detail).with_cure(risk.cure))
        .collect()
}

fn check_settings(state: SettingsState) -> Vec<Check> {
    let mut checks = Vec::new();
    if let Some(fault) = state.fault {
        let detail = format!("a change is invalid, so the earlier settings stay in force: {fault}");
        let cure = "mend it before the next restart; `fanfare check` tests the settings";
        checks.push(Check::new("settings", Level::Failed, detail).with_cure(cure));
    }
    if !state.needs_restart.is_empty() {
        let keys = state.needs_restart.join("`, `");
        let detail = format!("a change of `{keys}` needs a restart");
        checks.push(Check::new("settings", Level::Warning, detail).with_cure("restart this node"));
    }
    checks
}

async fn check_store(store: &dyn Store) -> Check {
    let failed = |detail: String| Check::new("store", Level::Failed, detail);
    if let Err(error) = store.ping().await {
        return failed(error.to_string()).with_cure("check `store`, and that its server is up");
    }
    if let Err(error) = store.check_writes().await {
        return failed(format!("it cannot be written: {error}"))
            .with_cure("check that its disk has room");
    }
    Check::new("store", Level::Ok, "it answers")
}
