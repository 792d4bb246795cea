//! The one rule for a device that changes hands. Logging out, `PATCH`, registering, `previous` and
//! imports all come here.
//!
//! When a device loses its user, its topics and attributes go, and it leaves the waiting broadcasts
//! that named it. Its mutes stay while the same person may still hold it, and go when another user
//! takes it.

use super::attributes::Attributes;
use super::subscription::{Profile, Subscription};
use super::user::UserMark;
use crate::domain::{Invalid, Name, Time};

impl Profile {
    /// Returns its user, or else the one that it had last. Returns `None` if it has never had one.
    fn holder(&self) -> Option<UserMark> {
        self.user.as_ref().map(UserMark::of).or(self.last_user)
    }

    pub fn log_out(&mut self) {
        if let Some(user) = self.user.take() {
            self.last_user = Some(UserMark::of(&user));
            self.topics.clear();
            self.attributes = Attributes::default();
        }
    }

    pub fn hand_to(&mut self, user: &Name) {
        if self.user.as_ref() == Some(user) {
            return;
        }
        self.log_out();
        let last_user = self.last_user.take();
        if last_user.is_some_and(|last| last != UserMark::of(user)) {
            self.muted.clear();
        }
        self.user = Some(user.clone());
    }

    /// A file may be stale, so an import gives a user only to a device that has never had one.
    pub fn takes_imported_user(&self, user: &Name) -> bool {
        self.user.as_ref() == Some(user) || self.holder().is_none()
    }

    /// Takes over what the same device had under its earlier address. What is known under this
    /// address is newer, so nothing comes from a user who has lost the device since.
    pub fn inherit(&mut self, earlier: &Self) -> Result<(), Invalid> {
        self.locale = self.locale.take().or_else(|| earlier.locale.clone());
        self.timezone = self.timezone.take().or_else(|| earlier.timezone.clone());
        match (self.holder(), earlier.holder()) {
            (Some(own), Some(theirs)) if own != theirs => return Ok(()),
            (None, _) => {
                self.user.clone_from(&earlier.user);
                self.last_user = earlier.last_user;
            }
            _ => {}
        }
        self.muted.extend(earlier.muted.iter().cloned());
        let has_logged_out_since = self.user.is_none() && earlier.user.is_some();
        if has_logged_out_since {
            return Ok(());
        }
        // If the two sets do not fit together, the earlier is dropped. The device still has to be
        // reached.
        if let Ok(both) = earlier.attributes.changed_by(&self.attributes) {
            self.attributes = both;
        }
        self.set_topics([self.topics.as_slice(), &earlier.topics].concat())
    }
}

impl Subscription {
    /// Gives it `profile`, and notes the time if that changes its user.
    pub fn set_profile(&mut self, profile: Profile, now: Time) {
        if profile.user != self.profile.user {
            self.user_since = now;
            if self.profile.user.is_some() {
                self.lost_user_at = Some(now);
            }
        }
        self.profile = profile;
    }

    pub fn has_lost_user_since(&self, time: Time) -> bool {
        self.lost_user_at >= Some(time)
    }
}
