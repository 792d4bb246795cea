//! Puts a deadline on every store call, times it, logs its failure, and remembers whether writes
//! are failing.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use prometheus::{HistogramVec, IntCounterVec};
use tokio::sync::OwnedMutexGuard;
use tokio::time::Instant;

use super::damage::DamageLog;
use super::error::{Result, StoreError};
use crate::domain::Engagement;
use crate::metrics::Metrics;

pub const DEADLINE: Duration = Duration::from_secs(5);
/// This deadline is for the few queries that read a whole index.
pub const REPORT_DEADLINE: Duration = Duration::from_secs(60);
/// Failures are logged at most this often, since in an outage every call fails alike. The metrics
/// still count them all.
const LOG_AT_MOST_EVERY: Duration = Duration::from_secs(1);
/// Writes count as failing for this long after a failure. On a disk that is nearly full, a small
/// write may succeed between larger ones that fail.
const FAILURE_STANDS_FOR: Duration = Duration::from_secs(2);

pub struct Meter {
    duration: HistogramVec,
    errors: IntCounterVec,
    pub damage: DamageLog,
    engagement: IntCounterVec,
    report_turn: Arc<tokio::sync::Mutex<()>>,
    logged_at: Mutex<Option<Instant>>,
    failed_write: Mutex<Option<(StoreError, Instant)>>,
}

impl Meter {
    pub fn new(metrics: &Metrics) -> Self {
        Self {
            duration: metrics.store_duration.clone(),
            errors: metrics.store_errors.clone(),
            damage: DamageLog::new(metrics),
            engagement: metrics.engagement.clone(),
            report_turn: Arc::default(),
            logged_at: Mutex::default(),
            failed_write: Mutex::default(),
        }
    }

    pub async fn read<T>(
        &self,
        operation: &str,
        call: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        self.read_within(operation, DEADLINE, call).await
    }

    pub async fn read_within<T>(
        &self,
        operation: &str,
        deadline: Duration,
        call: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let started = Instant::now();
        let result = tokio::time::timeout_at(started + deadline, call)
            .await
            .unwrap_or(Err(StoreError::Deadline));
        self.observe(operation, started, result.as_ref().err());
        result
    }

    /// Runs a query that reads a whole index. Such reports take turns, so that they leave room for
    /// all other calls. `call` is given the turn, and must keep it for as long as the store is
    /// working on the query.
    pub async fn report<T, Call>(
        &self,
        operation: &str,
        call: impl FnOnce(OwnedMutexGuard<()>) -> Call,
    ) -> Result<T>
    where
        Call: Future<Output = Result<T>>,
    {
        let in_turn = async { call(self.report_turn.clone().lock_owned().await).await };
        self.read_within(operation, REPORT_DEADLINE, in_turn).await
    }

    pub async fn write<T>(
        &self,
        operation: &str,
        call: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        self.read(operation, call).await.inspect_err(|error| {
            if !matches!(error, StoreError::Contended | StoreError::Unreadable(_)) {
                *self.failed_write.lock() = Some((error.clone(), Instant::now()));
            }
        })
    }

    fn observe(&self, operation: &str, started: Instant, error: Option<&StoreError>) {
        let now = Instant::now();
        let error = error.filter(|error| !matches!(error, StoreError::Contended));
        self.duration
            .with_label_values(&[operation])
            .observe((now - started).as_secs_f64());
        self.errors
            .with_label_values(&[operation])
            .inc_by(error.is_some().into());
        if let Some(error) = error {
            let mut logged_at = self.logged_at.lock();
            if logged_at.is_none_or(|at| now >= at + LOG_AT_MOST_EVERY) {
                *logged_at = Some(now);
                tracing::warn!(operation, %error, "a call to the store failed");
            }
        }
    }

    /// `probe` is a write that changes nothing of meaning. A write that was only slow is not held
    /// against the store.
    pub async fn check_writes(&self, probe: impl Future<Output = Result<()>>) -> Result<()> {
        let Some((error, failed_at)) = self.failed_write.lock().clone() else {
            return Ok(());
        };
        if failed_at.elapsed() < FAILURE_STANDS_FOR && !matches!(error, StoreError::Deadline) {
            return Err(error);
        }
        self.read("check_writes", probe).await?;
        self.failed_write.lock().take_if(|(_, at)| *at == failed_at);
        Ok(())
    }

    /// The store counts engagement, because only it knows which reports were new.
    pub fn count_engagement(&self, app: &str, Engagement { received, clicked }: Engagement) {
        for (event, count) in [("received", received), ("clicked", clicked)] {
            self.engagement
                .with_label_values(&[app, event])
                .inc_by(count);
        }
    }
}
