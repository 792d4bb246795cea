//! Runs all of the doctor's checks. The check of the store is here too.

use super::damage::check_records;
use super::finding::{Check, Diagnosis, Level};
use super::providers::check_providers;
use super::vapid::{check_old_keys, check_subject};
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
        checks.extend(records);
        checks.extend(providers);
        checks.push(check_subject(app));
        checks.extend(check_old_keys(app, &*self.store).await);
        let ok = checks.iter().all(|check| check.level != Level::Failed);
        Diagnosis { ok, checks }
    }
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
