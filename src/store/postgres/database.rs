//! Runs jobs on a pool of connections, and again where that is safe.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use deadpool_postgres::{Object, Pool, PoolError};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::errors::{is_connection_lost, is_deadlock};
use super::session::Session;
use super::{nodes, risks};
use crate::domain::{LaneId, Time};
use crate::metrics::PoolMetrics;
use crate::store::clock::ServerClock;
use crate::store::error::{Result, StoreError};
use crate::store::meter::{DEADLINE, REPORT_DEADLINE};
use crate::store::records::{Presence, Risk};
use crate::store::sql::{Access, Answer, Connection, Database, Durability, Job};

const PAUSE_BEFORE_ASKING_AGAIN: Duration = Duration::from_millis(100);

/// Every statement is written for an index. The planner's statistics lag behind a work queue, and
/// must not talk it into reading a whole table.
const PLANNING: &str = "SET LOCAL search_path = fanfare; SET LOCAL jit = off;
    SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off;
    SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off;
    SET LOCAL max_parallel_workers_per_gather = 0";

/// Returns how long a job may take, including its wait for a connection.
fn time_allowed(access: Access) -> Option<Duration> {
    match access {
        Access::LookUp | Access::Read | Access::Write(_) => Some(DEADLINE),
        Access::Report => Some(REPORT_DEADLINE),
        Access::Maintenance => None,
    }
}

/// Returns the script that begins a transaction.
fn beginning(access: Access) -> String {
    let begin = match access {
        Access::LookUp | Access::Read | Access::Report => {
            "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
        }
        // Every write is synced. Nodes outlive a crash of the server, and must not find a lease
        // undone that they still hold.
        Access::Write(_) | Access::Maintenance => {
            "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL synchronous_commit = on"
        }
    };
    // With these limits, a node that freezes or is cut off cannot keep its locks.
    let milliseconds = time_allowed(access).unwrap_or_default().as_millis();
    format!(
        "{begin}; {PLANNING}; SET LOCAL statement_timeout = {milliseconds};
         SET LOCAL idle_in_transaction_session_timeout = {milliseconds}"
    )
}

#[derive(Clone)]
pub struct Postgres {
    pool: Pool,
    /// Pings have a connection of their own, because a queue for the pool means that the store is
    /// busy, not that it is down.
    ping_pool: Pool,
    /// Connections live on the runtime that opened the store, so that none waits for a lane's busy
    /// thread.
    runtime: Handle,
    clock: Arc<ServerClock>,
    metrics: PoolMetrics,
}

/// How one run of a job has failed.
struct Failure {
    error: StoreError,
    /// The commit was sent, so it may have happened.
    is_in_doubt: bool,
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self {
            error,
            is_in_doubt: false,
        }
    }
}

impl Postgres {
    pub(super) fn new(pool: Pool, ping_pool: Pool, metrics: PoolMetrics) -> Self {
        Self {
            pool,
            ping_pool,
            runtime: Handle::current(),
            clock: Arc::default(),
            metrics,
        }
    }

    /// The job runs in a task of its own. If its caller hangs up, it still ends in good order, and
    /// its connection can be used again.
    async fn run_on(&self, pool: &Pool, access: Access, job: Job) -> Result<Answer> {
        let (mut reply, answer) = oneshot::channel();
        let postgres = self.clone();
        let pool = pool.clone();
        self.runtime.spawn(async move {
            let running = postgres.keep_trying(&pool, access, job.into(), &mut reply);
            let limited = timeout(time_allowed(access).unwrap_or(Duration::MAX), running);
            let result = limited.await.unwrap_or(Err(StoreError::Deadline));
            postgres.note_pool();
            reply.send(result).ok();
        });
        answer.await.unwrap_or(Err(StoreError::Closed))
    }

    async fn keep_trying(
        &self,
        pool: &Pool,
        access: Access,
        job: SharedJob,
        reply: &mut oneshot::Sender<Result<Answer>>,
    ) -> Result<Answer> {
        let is_confirmed = access == Access::Write(Durability::Confirmed);
        let mut must_find_out = false;
        // Each of the pool's connections may have broken while it was idle.
        let mut spare_tries = pool.status().max_size;
        loop {
            let client = tokio::select! {
                client = self.connection_from(pool) => client,
                () = reply.closed() => return Err(StoreError::Closed),
            };
            let failure = match client {
                Ok(client) => match run_once(client, access, job.clone()).await {
                    Ok(answer) => return Ok(answer),
                    Err(failure) => failure,
                },
                Err(error) if must_find_out => error.into(),
                Err(error) => return Err(error),
            };
            must_find_out |= is_confirmed && failure.is_in_doubt;
            let was_rolled_back = !failure.is_in_doubt
                && (is_deadlock(&failure.error) || is_connection_lost(&failure.error));
            if must_find_out {
                sleep(PAUSE_BEFORE_ASKING_AGAIN).await;
            } else if was_rolled_back && spare_tries > 0 && access != Access::Maintenance {
                spare_tries -= 1;
            } else {
                return Err(failure.error);
            }
        }
    }

    async fn connection_from(&self, pool: &Pool) -> Result<Object> {
        let waiting = self.metrics.start_waiting();
        let client = pool.get().await;
        drop(waiting);
        self.note_pool();
        client.map_err(|error| match error {
            PoolError::Backend(error) => error.into(),
            PoolError::Timeout(_) => StoreError::Deadline,
            _ => StoreError::Closed,
        })
    }

    fn note_pool(&self) {
        let status = self.pool.status();
        self.metrics.note(status.size, status.available);
    }

    fn submit<T: Send + 'static>(
        &self,
        access: Access,
        job: impl Fn(&dyn Connection) -> Result<T> + Send + Sync + 'static,
    ) -> impl Future<Output = Result<T>> {
        (self as &dyn Database).submit(access, job)
    }
}

type SharedJob = Arc<dyn Fn(&dyn Connection) -> Result<Answer> + Send + Sync>;

/// A connection that leaves the pool for good, unless its transaction is known to have ended.
struct Borrowed {
    client: Option<Object>,
    is_reusable: bool,
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        if let Some(client) = self.client.take().filter(|_| !self.is_reusable) {
            drop(Object::take(client));
        }
    }
}

async fn run_once(client: Object, access: Access, job: SharedJob) -> Result<Answer, Failure> {
    let gave_up = CancellationToken::new();
    let _cancel_when_dropped = gave_up.clone().drop_guard();
    let on_thread = tokio::task::spawn_blocking(move || {
        let mut borrowed = Borrowed {
            client: Some(client),
            is_reusable: false,
        };
        let client = borrowed.client.as_ref().ok_or(StoreError::Closed)?;
        let beginning = beginning(access);
        let session = Session::new(client, &beginning, &gave_up);
        let answer = match job(&session) {
            Ok(answer) => answer,
            Err(error) => {
                let is_sound = !is_connection_lost(&error);
                borrowed.is_reusable = is_sound && session.finish("ROLLBACK").is_ok();
                return Err(error.into());
            }
        };
        session.finish("COMMIT").map_err(|error| Failure {
            error,
            is_in_doubt: matches!(access, Access::Write(_) | Access::Maintenance),
        })?;
        borrowed.is_reusable = true;
        Ok(answer)
    });
    on_thread.await.map_err(|_| StoreError::Closed)?
}

#[async_trait]
impl Database for Postgres {
    async fn run(&self, access: Access, job: Job) -> Result<Answer> {
        self.run_on(&self.pool, access, job).await
    }

    fn is_server(&self) -> bool {
        true
    }

    fn now(&self) -> Time {
        self.clock.now()
    }

    async fn ping(&self) -> Result<()> {
        let clock = self.clock.clone();
        let job: Job = Box::new(move |connection| {
            let sql = "SELECT floor(extract(epoch FROM clock_timestamp()) * 1000)::bigint";
            let asked_at = Time::system();
            if let Some(server_time) = connection.row(sql, &[], |row| row.get(0))? {
                clock.learn(server_time, asked_at);
            }
            Ok(Box::new(()))
        });
        let pinged = self.run_on(&self.ping_pool, Access::LookUp, job).await;
        pinged.map(drop)
    }

    // The server keeps its own files in order.
    async fn close(&self) -> Result<()> {
        Ok(())
    }

    async fn risks(&self) -> Result<Vec<Risk>> {
        self.submit(Access::Read, risks::find).await
    }

    async fn announce(&self, presence: &Presence, lanes: &[String]) -> Result<()> {
        let presence = presence.clone();
        let lanes = lanes.to_vec();
        let job = move |connection: &dyn Connection| nodes::announce(connection, &presence, &lanes);
        self.submit(Access::Write(Durability::Synced), job).await
    }

    async fn peers(&self, node: &str) -> Result<Vec<Presence>> {
        let node = node.to_owned();
        let now = self.now();
        let job = move |connection: &dyn Connection| nodes::peers(connection, &node, now);
        self.submit(Access::LookUp, job).await
    }

    async fn served_until(&self, lane: &LaneId) -> Result<Option<Time>> {
        let lane = lane.clone();
        let now = self.now();
        let job = move |connection: &dyn Connection| nodes::served_until(connection, &lane, now);
        self.submit(Access::LookUp, job).await
    }
}
