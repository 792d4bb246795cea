//! Lets the requests that arrive during one command share the next. There is no timer, so a lone one waits for nothing.

use std::sync::Arc;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::store::error::{Result, StoreError};
use crate::store::meter::DEADLINE;

const GROUP: usize = 256;

type Reply<A> = oneshot::Sender<Result<A>>;
type Waiting<Q, A> = Vec<(Q, Reply<A>)>;
/// Answers each request, in their order.
type Serve<Q, A> = Box<dyn Fn(Vec<Q>) -> BoxFuture<'static, Result<Vec<A>>> + Send + Sync>;

pub struct Shared<Q, A> {
    serve: Serve<Q, A>,
    /// `None` while no command is under way.
    waiting: Mutex<Option<Waiting<Q, A>>>,
}

impl<Q: Send + 'static, A: Send + 'static> Shared<Q, A> {
    pub fn new(serve: impl Fn(Vec<Q>) -> BoxFuture<'static, Result<Vec<A>>> + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self { serve: Box::new(serve), waiting: Mutex::new(None) })
    }

    pub async fn ask(self: &Arc<Self>, request: Q) -> Result<A> {
        let (reply, answer) = oneshot::channel();
        {
            let mut waiting = self.waiting.lock();
            if waiting.is_none() {
                tokio::spawn(self.clone().serve_all());
            }
            waiting.get_or_insert_default().push((request, reply));
        }
        answer.await.unwrap_or(Err(StoreError::Closed))
    }

    /// For a request so large that others should not wait behind it.
    pub async fn ask_alone(&self, request: Q) -> Result<A> {
        (self.serve)(vec![request]).await?.pop().ok_or(StoreError::Closed)
    }

    async fn serve_all(self: Arc<Self>) {
        while let Some((requests, replies)) = self.next_group() {
            match tokio::time::timeout(DEADLINE, (self.serve)(requests)).await.unwrap_or(Err(StoreError::Deadline)) {
                Ok(answers) => {
                    replies.into_iter().zip(answers).for_each(|(reply, answer)| drop(reply.send(Ok(answer))))
                }
                Err(error) => replies.into_iter().for_each(|reply| drop(reply.send(Err(error.clone())))),
            }
        }
    }

    fn next_group(&self) -> Option<(Vec<Q>, Vec<Reply<A>>)> {
        let mut slot = self.waiting.lock();
        let waiting = slot.as_mut()?;
        // A caller that gave up has reported a failure; doing its write now would only surprise it.
        waiting.retain(|(_, reply)| !reply.is_closed());
        if waiting.is_empty() {
            *slot = None;
            return None;
        }
        Some(waiting.drain(..waiting.len().min(GROUP)).unzip())
    }
}
