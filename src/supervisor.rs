//! Owns the node's background tasks, so that none can end unnoticed.
//!
//! A task that keeps nothing in memory is restarted after a panic. A task that the node cannot
//! rebuild, such as a lane, is vital: its panic makes `/readyz` fail and stops the node. Either way
//! nothing is lost, since all work that must survive is in the store.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::FutureExt;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

/// Without a pause, a task that always panics would fill the log.
const PAUSE_BEFORE_RESTART: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub struct Supervisor {
    vital_task_failed: CancellationToken,
    awaiting_restart: Arc<AtomicUsize>,
}

impl Supervisor {
    /// Runs the task that `start` makes until it returns or `stop` is cancelled, and starts it
    /// again after a panic.
    pub fn keep_running<Task>(
        &self,
        name: &'static str,
        stop: &CancellationToken,
        start: impl Fn() -> Task + Send + 'static,
    ) where
        Task: Future<Output = ()> + Send + 'static,
    {
        let awaiting_restart = self.awaiting_restart.clone();
        let run_and_restart = async move {
            while panics(name, start()).await {
                tracing::error!(task = name, "a background task panicked, and is restarted");
                awaiting_restart.fetch_add(1, Ordering::Relaxed);
                sleep(PAUSE_BEFORE_RESTART).await;
                awaiting_restart.fetch_sub(1, Ordering::Relaxed);
            }
        };
        tokio::spawn(stop.clone().run_until_cancelled_owned(run_and_restart));
    }

    /// Runs a piece of work that the store hands out again if it is not finished, such as a
    /// broadcast's review.
    pub fn run_once(
        &self,
        name: &'static str,
        stop: &CancellationToken,
        work: impl Future<Output = ()> + Send + 'static,
    ) {
        let run = async move {
            if panics(name, work).await {
                tracing::error!(
                    task = name,
                    "a background task panicked, and its work will be done again"
                );
            }
        };
        tokio::spawn(stop.clone().run_until_cancelled_owned(run));
    }

    /// Wraps a task that the node cannot do without. The caller spawns it, since some need a thread
    /// of their own.
    pub fn vital<Task: Future<Output = ()>>(
        &self,
        name: &'static str,
        task: Task,
    ) -> impl Future<Output = ()> + use<Task> {
        let failed = self.vital_task_failed.clone();
        async move {
            if panics(name, task).await {
                tracing::error!(task = name, "a vital task panicked, so the node stops");
                failed.cancel();
            }
        }
    }

    /// Returns true if no task that should be running is missing.
    pub fn is_whole(&self) -> bool {
        !self.vital_task_failed.is_cancelled() && self.awaiting_restart.load(Ordering::Relaxed) == 0
    }

    /// Returns when a vital task has panicked.
    pub async fn failure(&self) {
        self.vital_task_failed.cancelled().await;
    }
}

/// Runs the task to its end, and says whether that end was a panic.
async fn panics(name: &'static str, task: impl Future<Output = ()>) -> bool {
    let task = async {
        inject_panic(name).await;
        task.await;
    };
    AssertUnwindSafe(task).catch_unwind().await.is_err()
}

/// In a debug build, the first task with the name in `FANFARE_TEST_PANIC` panics. A release build
/// has no such switch.
async fn inject_panic(name: &str) {
    static HAS_PANICKED: std::sync::atomic::AtomicBool = std::sync::atomic::AtomicBool::new(false);
    let is_named = cfg!(debug_assertions)
        && std::env::var("FANFARE_TEST_PANIC").is_ok_and(|wanted| wanted == name);
    assert!(
        !is_named || HAS_PANICKED.swap(true, Ordering::Relaxed),
        "a test has asked `{name}` to panic"
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_node_is_not_whole_until_a_task_that_panicked_runs_again() {
        let supervisor = Supervisor::default();
        let (started, mut starts) = tokio::sync::watch::channel(0);
        supervisor.keep_running("test", &CancellationToken::new(), move || {
            started.send_modify(|count| *count += 1);
            let is_first = *started.borrow() == 1;
            async move { assert!(!is_first) }
        });
        sleep(PAUSE_BEFORE_RESTART / 2).await;
        assert!(!supervisor.is_whole());
        starts.wait_for(|count| *count == 2).await.unwrap();
        assert!(supervisor.is_whole());
    }

    #[tokio::test]
    async fn only_a_panic_of_a_vital_task_fails_the_node() {
        let supervisor = Supervisor::default();
        supervisor.vital("test", async {}).await;
        assert!(supervisor.is_whole());
        supervisor
            .vital("test", async { panic!("on purpose") })
            .await;
        assert!(!supervisor.is_whole());
        supervisor.failure().await;
    }
}
