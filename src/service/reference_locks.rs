//! One node's locks on references.

use std::hash::{BuildHasher, RandomState};

use tokio::sync::{Mutex, MutexGuard};

use crate::domain::ReferenceKey;

const LOCKS: usize = 1024;

/// Requests of one reference wait for each other on this node. The store would settle their race
/// too, but each would need many tries.
pub(super) struct ReferenceLocks {
    locks: Vec<Mutex<()>>,
    hasher: RandomState,
}

impl ReferenceLocks {
    pub fn new() -> Self {
        Self {
            locks: (0..LOCKS).map(|_| Mutex::default()).collect(),
            hasher: RandomState::new(),
        }
    }

    pub async fn lock(&self, app: &str, key: &ReferenceKey) -> MutexGuard<'_, ()> {
        let index = self.hasher.hash_one((app, key)) as usize % LOCKS;
        self.locks[index].lock().await
    }
}
