//! The doctor's search for damaged records.

use std::time::Duration;

use super::finding::{Check, Level};
use crate::apps::App;
use crate::domain::{Audience, BroadcastId, Status};
use crate::store::{Damaged, Result, Store, StoreError};

/// The search stops after this long. In a larger store, the rest of the damage is found as
/// broadcasts read the records.
const LONGEST_SEARCH: Duration = Duration::from_secs(5);
const PAGE: usize = 1000;

const MOST_NAMED: usize = 20;

/// If the store cannot be read, this finds nothing, and the store's own check says why.
pub async fn check_records(app: &App) -> Vec<Check> {
    let damaged = find_damage(app).await.unwrap_or_default();
    let failed = |detail: String| Check::new("records", Level::Failed, detail);
    let named = damaged.iter().take(MOST_NAMED);
    let mut checks: Vec<_> = named
        .map(|record| failed(format!("{record} is damaged")).with_cure(cure_for(record)))
        .collect();
    if damaged.len() > MOST_NAMED {
        checks.push(failed(format!(
            "{} more are damaged, and the log names them",
            damaged.len() - MOST_NAMED
        )));
    }
    checks
}

/// The app's records that are damaged now, as far as this node knows.
async fn find_damage(app: &App) -> Result<Vec<Damaged>> {
    let store = &*app.directory.store;
    // Reading a record is what notes its damage.
    let search = futures::future::try_join(read_subscriptions(app), read_others(store, &app.name));
    tokio::time::timeout(LONGEST_SEARCH, search)
        .await
        .ok()
        .transpose()?;
    let mut found = Vec::new();
    for record in store.damage().records() {
        if record.app().is_some_and(|owner| owner != &*app.name) {
            continue;
        }
        if is_still_damaged(store, &record).await? {
            found.push(record);
        } else {
            store.damage().forget(&record);
        }
    }
    Ok(found)
}

async fn read_subscriptions(app: &App) -> Result<()> {
    let mut walk = app.walk(Audience::everyone(), Some(Status::Damaged));
    while !walk.is_done() {
        walk.step().await?;
    }
    Ok(())
}

async fn read_others(store: &dyn Store, app: &str) -> Result<()> {
    store.categories_after(app, "", PAGE).await?;
    let mut after = String::new();
    while let Some(last) = store.users_after(app, &after, PAGE).await?.pop() {
        after = last.name.0;
    }
    Ok(())
}

async fn is_still_damaged(store: &dyn Store, record: &Damaged) -> Result<bool> {
    Ok(match record {
        Damaged::Subscription { key, .. } => store
            .subscriptions(vec![*key])
            .await?
            .iter()
            .any(|stored| stored.status == Status::Damaged),
        Damaged::User { app, name } => store
            .users(app, vec![name.clone()])
            .await?
            .iter()
            .flatten()
            .any(|user| user.is_damaged()),
        Damaged::Category { app, name } => matches!(
            store.category(app, name).await,
            Err(StoreError::Unreadable(_))
        ),
        Damaged::Broadcast(id) => {
            matches!(store.broadcast(*id).await, Err(StoreError::Unreadable(_)))
        }
        Damaged::Batch(id) => is_unfinished(store, *id).await?,
        Damaged::Key { .. } => true,
        // A damaged audit entry holds nothing up, and the purge will take it.
        Damaged::AuditEntry { .. } => false,
    })
}

async fn is_unfinished(store: &dyn Store, id: BroadcastId) -> Result<bool> {
    Ok(!store.controls(vec![id]).await?.is_empty())
}

fn cure_for(record: &Damaged) -> String {
    match record {
        Damaged::Subscription { key, .. } => {
            format!(
                "let the device register again, or delete it with DELETE /v1/subscriptions/{key}"
            )
        }
        Damaged::User { .. } => {
            "PATCH the user with `attributes` null and `muted` anew, or erase them with `fanfare \
             users erase`"
                .into()
        }
        Damaged::Category { .. } => {
            "set it again with `fanfare categories set`; its broadcasts wait until then".into()
        }
        Damaged::Key { id } => {
            format!("revoke it with `fanfare keys revoke {id}`, and make another")
        }
        Damaged::Batch(id) => {
            format!("let the rest be sent, and then end it with `fanfare cancel {id}`")
        }
        Damaged::Broadcast(_) | Damaged::AuditEntry { .. } => {
            "restore its row from a backup, or delete the row".into()
        }
    }
}
