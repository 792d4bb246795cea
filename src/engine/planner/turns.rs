//! Listing takes turns, a page at a time: by app, and then by broadcast.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};

/// How many of an app's broadcasts one node reviews before they must give way to each other.
pub const PLACES: usize = 32;
/// How many pages are read at once. SQLite has more readers, so lanes can still load addresses.
const PAGES_AT_ONCE: usize = 3;
const PAGES_AT_ONCE_OF_AN_APP: usize = 2;

struct App {
    taken: usize,
    pages: Arc<Semaphore>,
}

pub struct Turns {
    apps: Mutex<HashMap<Arc<str>, App>>,
    pages: Arc<Semaphore>,
    /// This is notified when a crowded app has a place again.
    reviews_due: Arc<Notify>,
}

/// One broadcast's place among the reviews that its app may have under way.
pub struct Place {
    turns: Arc<Turns>,
    app: Arc<str>,
    app_pages: Arc<Semaphore>,
}

impl Turns {
    pub fn new(reviews_due: Arc<Notify>) -> Arc<Self> {
        Arc::new(Self {
            apps: Mutex::default(),
            pages: Semaphore::new(PAGES_AT_ONCE).into(),
            reviews_due,
        })
    }

    pub fn crowded_apps(&self) -> Vec<Arc<str>> {
        self.apps
            .lock()
            .iter()
            .filter(|(_, app)| app.taken > PLACES)
            .map(|(name, _)| name.clone())
            .collect()
    }

    pub fn take_place(self: &Arc<Self>, app: &Arc<str>) -> Place {
        let mut apps = self.apps.lock();
        let new = || App {
            taken: 0,
            pages: Semaphore::new(PAGES_AT_ONCE_OF_AN_APP).into(),
        };
        let entry = apps.entry(app.clone()).or_insert_with(new);
        entry.taken += 1;
        Place {
            turns: self.clone(),
            app: app.clone(),
            app_pages: entry.pages.clone(),
        }
    }
}

impl Place {
    pub fn is_crowded(&self) -> bool {
        self.turns
            .apps
            .lock()
            .get(&self.app)
            .is_some_and(|app| app.taken > PLACES)
    }

    /// Waits for a turn to read a page, first among the app's broadcasts and then among all apps.
    /// Both queues are first come, first served, and an app has only a few entries in the second.
    pub async fn turn(&self) -> impl Sized + use<> {
        let of_app: Option<OwnedSemaphorePermit> =
            self.app_pages.clone().acquire_owned().await.ok();
        let of_node = self.turns.pages.clone().acquire_owned().await.ok();
        (of_app, of_node)
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        if let Some(app) = self.turns.apps.lock().get_mut(&self.app) {
            app.taken -= 1;
            if app.taken == PLACES {
                self.turns.reviews_due.notify_one();
            }
        }
    }
}
