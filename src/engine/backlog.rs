//! Each app's limits on unfinished broadcasts: one for those that have started, and one for those
//! that have not. The cost of counting them grows with their number. So they are counted only while
//! broadcasts arrive or metrics are scraped, and at most once a second unless a limit seems reached.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::node::Node;
use super::steering::Steering;
use crate::config::{Intake, Overflow};
use crate::domain::{BroadcastId, Time};
use crate::store::Result;

const COUNT_LIFE: Duration = Duration::from_secs(1);

/// A count of scheduled broadcasts may be long, so it lives this many times as long as it took.
const LIFE_BY_COST: u32 = 200;
const LONG_COUNT: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Started,
    Scheduled,
}

pub struct Backlogs {
    node: Arc<Node>,
    steering: Arc<Steering>,
    part: Part,
    pub limit: u64,
    overflow: Overflow,
    count_life: Mutex<Duration>,
    apps: Mutex<BTreeMap<Arc<str>, Arc<App>>>,
    /// When the last count began.
    counted_at: Arc<tokio::sync::Mutex<Option<Instant>>>,
}

#[derive(Default)]
struct App {
    estimate: Mutex<Estimate>,
    /// How many broadcasts have been admitted and not yet stored.
    unstored: AtomicU64,
    /// Requests that find the backlog full take this lock, and are handled one at a time.
    overflowing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Estimate {
    /// The last count, plus every admission that it may have missed.
    at_most: u64,
    admitted: u64,
    oldest: Option<BroadcastId>,
}

/// A place in the backlog. The caller holds it until the broadcast is stored.
pub struct Admitted(Arc<App>);

impl Drop for Admitted {
    fn drop(&mut self) {
        self.0.unstored.fetch_sub(1, SeqCst);
    }
}

impl App {
    fn admit_below(self: &Arc<Self>, limit: u64) -> Option<Admitted> {
        let mut estimate = self.estimate.lock();
        (estimate.at_most < limit).then(|| self.admit(&mut estimate))
    }

    fn admit(self: &Arc<Self>, estimate: &mut Estimate) -> Admitted {
        estimate.at_most += 1;
        estimate.admitted += 1;
        self.unstored.fetch_add(1, SeqCst);
        Admitted(self.clone())
    }
}

impl Backlogs {
    pub(super) fn new(
        node: Arc<Node>,
        steering: Arc<Steering>,
        intake: &Intake,
        part: Part,
    ) -> Arc<Self> {
        let is_started = part == Part::Started;
        Arc::new(Self {
            node,
            steering,
            part,
            limit: if is_started {
                intake.backlog
            } else {
                intake.scheduled
            },
            overflow: if is_started {
                intake.overflow
            } else {
                Overflow::Reject
            },
            count_life: Mutex::new(COUNT_LIFE),
            apps: Mutex::default(),
            counted_at: Arc::default(),
        })
    }

    /// Admits one broadcast, or returns `None` if the backlog is full.
    pub(super) async fn admit(self: &Arc<Self>, name: &Arc<str>) -> Result<Option<Admitted>> {
        let app = self.apps.lock().entry(name.clone()).or_default().clone();
        let arrived = Instant::now();
        if let Some(admitted) = app.admit_below(self.limit) {
            self.refresh_in_background();
            return Ok(Some(admitted));
        }
        let _one_at_a_time = app.overflowing.lock().await;
        let drops_oldest = self.overflow == Overflow::DropOldest;
        let count_life = *self.count_life.lock();
        let since = if drops_oldest {
            Instant::now()
        } else if count_life > LONG_COUNT * LIFE_BY_COST {
            // So long a count is not repeated for each refusal.
            arrived.checked_sub(count_life).unwrap_or(arrived)
        } else {
            arrived
        };
        self.count_unless_since(since).await?;
        if let Some(admitted) = app.admit_below(self.limit) {
            return Ok(Some(admitted));
        }
        if !drops_oldest {
            return Ok(None);
        }
        let oldest = app.estimate.lock().oldest;
        let Some(oldest) = oldest else {
            return Ok(None);
        };
        tracing::warn!(
            app = &**name,
            broadcast = %oldest,
            "the backlog is full, so the oldest broadcast is cancelled"
        );
        self.steering.cancel(oldest).await?;
        Ok(Some(self.admit_replacement(name)))
    }

    /// Admits a broadcast that takes the place of another, whatever the limit.
    pub(super) fn admit_replacement(&self, name: &Arc<str>) -> Admitted {
        let app = self.apps.lock().entry(name.clone()).or_default().clone();
        let mut estimate = app.estimate.lock();
        app.admit(&mut estimate)
    }

    /// Counts again in the background, to see what has ended and what other nodes have accepted.
    fn refresh_in_background(self: &Arc<Self>) {
        if let Ok(mut counted_at) = self.counted_at.clone().try_lock_owned()
            && counted_at.is_none_or(|at| at.elapsed() >= *self.count_life.lock())
        {
            let backlogs = self.clone();
            self.node.in_background("backlog", async move {
                backlogs.count(&mut counted_at).await.ok();
            });
        }
    }

    /// Counts the backlogs unless the last count is recent. Counting also sets the backlog's
    /// gauges.
    pub async fn refresh(&self) -> Result<()> {
        self.count_unless_since(Instant::now() - COUNT_LIFE).await
    }

    /// Does the same for a count that may be long. It goes on if the caller stops waiting.
    pub async fn refresh_or_leave_running(self: &Arc<Self>) {
        self.refresh_in_background();
        drop(self.counted_at.lock().await);
    }

    async fn count_unless_since(&self, since: Instant) -> Result<()> {
        let mut counted_at = self.counted_at.lock().await;
        if *counted_at >= Some(since) {
            Ok(())
        } else {
            self.count(&mut counted_at).await
        }
    }

    /// Returns the apps in the settings, and those that have been there.
    fn known_apps(&self) -> BTreeMap<Arc<str>, Arc<App>> {
        let mut apps = self.apps.lock();
        for name in self.node.hosts.read().keys() {
            apps.entry(name.clone()).or_default();
        }
        apps.clone()
    }

    async fn count(&self, counted_at: &mut Option<Instant>) -> Result<()> {
        let began = Instant::now();
        let apps = self.known_apps();
        let surely_counted =
            |app: &Arc<App>| app.estimate.lock().admitted - app.unstored.load(SeqCst);
        let before: Vec<_> = apps.values().map(surely_counted).collect();
        let now = self.node.store.now();
        let starts = match self.part {
            Part::Started => Time(i64::MIN)..=now,
            Part::Scheduled => Time(now.0 + 1)..=Time(i64::MAX),
        };
        let mut stored = self.node.store.backlogs(starts).await?;
        if self.part == Part::Scheduled {
            *self.count_life.lock() = COUNT_LIFE.max(began.elapsed() * LIFE_BY_COST);
        }
        let metrics = &self.node.metrics;
        for ((name, app), surely_counted) in apps.iter().zip(before) {
            let backlog = stored.remove(name);
            let mut estimate = app.estimate.lock();
            let count = backlog.map_or(0, |backlog| backlog.count);
            estimate.at_most = count + (estimate.admitted - surely_counted);
            estimate.oldest = backlog.map(|backlog| backlog.oldest);
            if self.part == Part::Scheduled {
                metrics
                    .scheduled
                    .with_label_values(&[name])
                    .set(count as i64);
                continue;
            }
            let age = backlog
                .map(|backlog| self.node.store.now().since(backlog.oldest_start))
                .unwrap_or_default();
            metrics.backlog.with_label_values(&[name]).set(count as i64);
            metrics
                .backlog_age
                .with_label_values(&[name])
                .set(age.as_secs_f64());
        }
        *counted_at = Some(began);
        Ok(())
    }
}
