use std::time::Duration;

use prometheus::{HistogramVec, IntCounterVec};
use tokio::time::Instant;

use super::{Result, StoreError};
use crate::metrics::Metrics;

pub const DEADLINE: Duration = Duration::from_secs(5);
/// For the few queries that read a whole index.
pub const REPORT_DEADLINE: Duration = Duration::from_secs(60);

/// Puts a deadline on every store call, and times it.
pub struct Meter {
    duration: HistogramVec,
    errors: IntCounterVec,
}

impl Meter {
    pub fn new(metrics: &Metrics) -> Self {
        Self { duration: metrics.store_duration.clone(), errors: metrics.store_errors.clone() }
    }

    pub async fn run<T>(
        &self,
        operation: &str,
        deadline: Duration,
        call: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let started = Instant::now();
        let result = tokio::time::timeout(deadline, call).await.unwrap_or(Err(StoreError::Deadline));
        self.duration.with_label_values(&[operation]).observe(started.elapsed().as_secs_f64());
        self.errors.with_label_values(&[operation]).inc_by(result.is_err().into());
        result
    }
}
