//! Bounds on how many requests or bytes may be under way at once.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// A bound on requests or bytes under way. Waiters are served in turn, and dropping a permit
/// returns it.
pub struct Window {
    free: Arc<Semaphore>,
    size: usize,
}

pub type WindowPermit = OwnedSemaphorePermit;

/// A request's hold on the intake. It lasts as long as the request's body is in memory.
pub struct IntakePermit {
    _bytes: WindowPermit,
    _turn_of_huge_body: Option<WindowPermit>,
}

impl IntakePermit {
    pub fn new(bytes: WindowPermit, turn_of_huge_body: Option<WindowPermit>) -> Self {
        Self {
            _bytes: bytes,
            _turn_of_huge_body: turn_of_huge_body,
        }
    }
}

impl Window {
    pub fn new(size: u64) -> Self {
        let size = size.min(u32::MAX.into()) as usize;
        Self {
            free: Arc::new(Semaphore::new(size)),
            size,
        }
    }

    /// Something larger than the window takes all of it, so an empty window admits any one request.
    pub async fn take(&self, amount: usize) -> WindowPermit {
        if let Some(permit) = self.try_take(amount) {
            return permit;
        }
        self.free
            .clone()
            .acquire_many_owned(amount.min(self.size) as u32)
            .await
            .expect("the semaphore is never closed")
    }

    pub fn try_take(&self, amount: usize) -> Option<WindowPermit> {
        self.free
            .clone()
            .try_acquire_many_owned(amount.min(self.size) as u32)
            .ok()
    }

    pub fn size(&self) -> usize {
        self.size
    }

    fn available(&self) -> usize {
        self.free.available_permits()
    }

    pub fn used(&self) -> usize {
        self.size - self.available()
    }
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, poll};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_oversized_request_waits_for_an_empty_window_and_is_not_overtaken() {
        let window = Window::new(100);
        let first = window.take(60).await;
        let mut oversized = window.take(500).boxed();
        assert!(poll!(&mut oversized).is_pending());
        assert!(window.take(10).now_or_never().is_none());
        drop(first);
        let permit = oversized.await;
        assert_eq!(window.used(), 100);
        drop(permit);
        assert_eq!(window.used(), 0);
    }
}
