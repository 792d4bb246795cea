//! Lets the requests that arrive during one call to the store share the next call. A request that
//! arrives alone is served at once.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::error::{Result, StoreError};

const GROUP: usize = 256;
/// This is longer than a group of sends takes, and shorter than a chunk of an import takes.
const LONG_CALL: Duration = Duration::from_millis(15);

type Reply<A> = oneshot::Sender<Result<A>>;
type Waiting<Q, A> = Vec<(Q, Reply<A>)>;
type Serve<Q, A> = Box<dyn Fn(Vec<Q>) -> BoxFuture<'static, Result<Vec<A>>> + Send + Sync>;

pub struct Shared<Q, A> {
    serve: Serve<Q, A>,
    /// This is `None` while no call is under way.
    waiting: Mutex<Option<Waiting<Q, A>>>,
    /// Calls run on the runtime that opened the store, so that none waits for a lane's busy thread.
    runtime: Handle,
}

/// Drops the requests whose callers have given up. They have already reported a failure, so their
/// writes should not happen now.
fn forget_abandoned<Q, A>(waiting: &mut Waiting<Q, A>) {
    waiting.retain(|(_, reply)| !reply.is_closed());
}

impl<Q: Send + 'static, A: Send + 'static> Shared<Q, A> {
    /// `serve` answers each request, in their order.
    pub fn new<F: Future<Output = Result<Vec<A>>> + Send + 'static>(
        serve: impl Fn(Vec<Q>) -> F + Send + Sync + 'static,
    ) -> Arc<Self> {
        let serve = Box::new(move |requests| serve(requests).boxed());
        Arc::new(Self {
            serve,
            waiting: Mutex::new(None),
            runtime: Handle::current(),
        })
    }

    pub async fn ask(self: &Arc<Self>, request: Q) -> Result<A> {
        let (reply, answer) = oneshot::channel();
        {
            let mut slot = self.waiting.lock();
            let waiting = slot.get_or_insert_with(|| {
                self.runtime.spawn(self.clone().serve_all());
                Vec::new()
            });
            // Abandoned requests would otherwise pile up behind a call that hangs.
            if waiting.len() == waiting.capacity() {
                forget_abandoned(waiting);
            }
            waiting.push((request, reply));
        }
        answer.await.unwrap_or(Err(StoreError::Closed))
    }

    /// Serves a request that is so large that others should not wait behind it.
    pub async fn ask_alone(&self, request: Q) -> Result<A> {
        let mut answers = (self.serve)(vec![request]).await?;
        answers.pop().ok_or(StoreError::Closed)
    }

    async fn serve_all(self: Arc<Self>) {
        let mut last_call = Duration::ZERO;
        loop {
            // Yielding lets other ready tasks join this group. It is skipped after a long call,
            // such as an import's, so that those who waited behind it do not wait behind its next
            // one too.
            if last_call < LONG_CALL {
                tokio::task::yield_now().await;
            }
            let Some((requests, replies)) = self.next_group() else {
                return;
            };
            let began = Instant::now();
            match (self.serve)(requests).await {
                Ok(answers) => {
                    for (reply, answer) in replies.into_iter().zip(answers) {
                        reply.send(Ok(answer)).ok();
                    }
                }
                Err(error) => {
                    for reply in replies {
                        reply.send(Err(error.clone())).ok();
                    }
                }
            }
            last_call = began.elapsed();
        }
    }

    fn next_group(&self) -> Option<(Vec<Q>, Vec<Reply<A>>)> {
        let mut slot = self.waiting.lock();
        let waiting = slot.as_mut()?;
        forget_abandoned(waiting);
        if waiting.is_empty() {
            *slot = None;
            return None;
        }
        Some(waiting.drain(..waiting.len().min(GROUP)).unzip())
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    /// The groups in which a caller's two requests are served, when a bystander asks during the
    /// first.
    async fn groups_when_a_call_takes(time: Duration) -> Vec<Vec<&'static str>> {
        let groups = Arc::new(Mutex::new(Vec::new()));
        let served = groups.clone();
        let shared = Shared::new(move |group: Vec<&'static str>| {
            served.lock().push(group.clone());
            sleep(time).map(|()| Ok(group))
        });
        let caller = shared.clone();
        let caller =
            tokio::spawn(async move { caller.ask("first").await.and(caller.ask("second").await) });
        sleep(time / 2).await;
        assert_eq!(shared.ask("bystander").await.unwrap(), "bystander");
        assert_eq!(caller.await.unwrap().unwrap(), "second");
        groups.lock().clone()
    }

    #[tokio::test(start_paused = true)]
    async fn after_a_short_call_its_caller_joins_the_next() {
        assert_eq!(
            groups_when_a_call_takes(LONG_CALL / 3).await,
            [vec!["first"], vec!["bystander", "second"]]
        );
    }

    #[tokio::test(start_paused = true)]
    async fn nobody_waits_for_two_long_calls_of_one_caller() {
        assert_eq!(
            groups_when_a_call_takes(LONG_CALL * 3).await,
            [["first"], ["bystander"], ["second"]]
        );
    }
}
