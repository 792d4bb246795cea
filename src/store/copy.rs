//! Copies one store into another. Until the last record is in, the new one is marked so that no
//! release starts on it.

use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use super::error::Result;
use super::notices::Listeners;
use super::opening::{names_in, open};
use super::pages::Page;
use super::records::{Change, Expected, NODES_GONE_WITHIN, UserChange};
use super::traits::Store;
use crate::config::StoreUrl;
use crate::domain::Status;
use crate::metrics::Metrics;

/// Copies a store, and returns the total number of rows. `progress` is told how many rows are done,
/// and that total.
pub async fn copy_store(
    from: &StoreUrl,
    to: &StoreUrl,
    progress: impl Fn(u64, u64),
) -> anyhow::Result<u64> {
    // Opening a store sets it up, which must not happen to somebody else's database.
    let is_store = |names: &[String]| {
        ["broadcasts", "batches", "subscriptions"]
            .iter()
            .all(|own| names.contains(&own.to_string()))
    };
    let in_source = names_in(from).await.context("FROM")?;
    let in_target = names_in(to).await.context("TO")?;
    let not_empty = "TO is not empty; name a new file or database, on which no service has started";
    ensure!(
        is_store(&in_source),
        "FROM is not a store of Fanfare's, or does not exist; check its URL"
    );
    ensure!(in_target.is_empty() || is_store(&in_target), not_empty);
    let source = open_unused(from).await.context("FROM")?;
    let target = open_unused(to).await.context("TO")?;
    ensure!(target.count_rows().await? == 0, not_empty);
    while source.gather_figures().await? {}
    let total = source.count_rows().await?;
    target.mark_as_partial(true).await?;
    let (pages, mut arrivals) = mpsc::channel(1);
    let store = &*target;
    let mut done = 0;
    let writing = async move {
        while let Some((rows, page)) = arrivals.recv().await {
            write(store, page).await?;
            done += rows as u64;
            progress(done, total);
        }
        anyhow::Ok(())
    };
    let cure = "the copy was cut off; delete TO, and copy again";
    tokio::try_join!(async { anyhow::Ok(source.dump(pages).await?) }, writing).context(cure)?;
    // MongoDB has no lock that keeps a node from starting during the copy, so check again.
    ensure!(
        source.peers("").await?.is_empty(),
        "a node has started on FROM, so {cure}"
    );
    target.mark_as_partial(false).await?;
    target.close().await?;
    Ok(total)
}

async fn open_unused(url: &StoreUrl) -> anyhow::Result<Arc<dyn Store>> {
    let store = open(url, Listeners::default(), &Metrics::new([])).await?;
    let began = Instant::now();
    while !store.peers("").await?.is_empty() {
        ensure!(
            began.elapsed() < NODES_GONE_WITHIN,
            "a Fanfare is using it; stop all of its nodes"
        );
        sleep(NODES_GONE_WITHIN / 20).await;
    }
    Ok(store)
}

/// Groups neighbouring records that belong to the same app.
fn by_app<T>(records: Vec<(String, T)>) -> Vec<(String, Vec<T>)> {
    let mut runs = Vec::<(String, Vec<T>)>::new();
    for (app, record) in records {
        match runs.last_mut().filter(|(last, _)| *last == app) {
            Some((_, run)) => run.push(record),
            None => runs.push((app, vec![record])),
        }
    }
    runs
}

async fn each<T>(records: Vec<T>, write: impl AsyncFn(T) -> Result<()>) -> Result<()> {
    for record in records {
        write(record).await?;
    }
    Ok(())
}

async fn write(store: &dyn Store, page: Page) -> anyhow::Result<()> {
    Ok(match page {
        Page::Secrets(all) => {
            each(all, async |(name, value)| {
                store.keep_secret(&name, &value).await.map(drop)
            })
            .await
        }
        Page::Subscriptions(all) => {
            if let Some(damaged) = all
                .iter()
                .find(|subscription| subscription.status == Status::Damaged)
            {
                bail!(
                    "the subscription {} is damaged; delete it in FROM",
                    damaged.key
                );
            }
            let inserted = store
                .change_subscriptions(all.into_iter().map(Change::Insert).collect())
                .await?;
            ensure!(
                !inserted.contains(&false),
                "TO already has one of the subscriptions"
            );
            Ok(())
        }
        Page::Users(all) => {
            if let Some((_, damaged)) = all.iter().find(|(_, user)| user.is_damaged()) {
                bail!(
                    "the user `{}` is damaged; mend or erase them in FROM",
                    damaged.name.0
                );
            }
            let new = all
                .into_iter()
                .map(|(app, user)| {
                    (
                        app,
                        UserChange {
                            user,
                            replaces: None,
                        },
                    )
                })
                .collect();
            each(by_app(new), async |(app, users)| {
                store.change_users(&app, users).await.map(drop)
            })
            .await
        }
        Page::FormerDevices(all) => {
            each(by_app(all), async |(app, own)| {
                store.note_former_devices(&app, own).await
            })
            .await
        }
        Page::Categories(all) => {
            each(all, async |(app, category)| {
                store
                    .put_category(&app, &category, Expected::Anything)
                    .await
                    .map(drop)
            })
            .await
        }
        Page::Definitions(all) => {
            for (app, saved) in all {
                store
                    .put_definition(&app, saved, Expected::Anything)
                    .await?;
            }
            Ok(())
        }
        Page::Declarations(all) => {
            for (app, declarations) in all {
                for (name, declared) in declarations.0 {
                    store.declare(&app, &name, Some(declared)).await?;
                }
            }
            Ok(())
        }
        Page::Keys(all) => each(all, async |key| store.add_key(&key).await).await,
        Page::Trail(all) => store.add_to_trail(all).await,
        Page::Queues(all) => {
            each(all, async |(queue, state)| {
                store.change_queue(&queue, &state).await.map(drop)
            })
            .await
        }
        Page::Rows(rows) => store.restore(rows).await,
    }?)
}
