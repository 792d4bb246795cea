//! A browser subscribing and unsubscribing itself, without a key.
//!
//! Knowing a subscription's `auth` secret proves that it is one's own. No answer depends on whether
//! somebody else's subscription exists.

use aws_lc_rs::constant_time::verify_slices_are_equal;

use super::errors::Result;
use super::self_service::{Preferences, UserToken};
use super::services::Services;
use crate::apps::App;
use crate::domain::{
    Address, Channel, Locator, Previous, RegistrationInput, Subscription, SubscriptionKey, Warning,
    decode_base64,
};

/// An endpoint, and the secret that only its browser knows.
pub struct BrowserProof {
    pub endpoint: String,
    pub auth: String,
}

pub struct BrowserSubscribing {
    pub registration: RegistrationInput,
    pub user_token: UserToken,
    /// The subscription that this one replaces.
    pub previous: Option<BrowserProof>,
    /// No new subscription is to be made.
    pub only_if_known: bool,
}

pub struct BrowserSubscribed {
    pub key: SubscriptionKey,
    pub warnings: Vec<Warning>,
}

impl Services {
    pub async fn subscribe_browser(
        &self,
        app: &App,
        request: BrowserSubscribing,
    ) -> Result<BrowserSubscribed> {
        let mut input = request.registration;
        let previous = match &request.previous {
            Some(proof) => find_own(app, proof).await?,
            None => None,
        };
        input.previous = previous
            .as_ref()
            .map(|previous| Previous::Text(previous.address.text().to_owned()));
        let auth = input
            .keys
            .as_ref()
            .map(|keys| keys.auth.clone())
            .unwrap_or_default();
        let stored = app.directory.find(&input.locator()?).await?;
        let own = stored.as_ref().filter(|stored| has_auth(stored, &auth));
        let own_profile = own.map(|own| &own.profile);
        let checking = self.check_own_registration(app, input, request.user_token, own_profile);
        let registration = checking.await?;

        let is_somebody_elses = stored.is_some() && own.is_none();
        let is_unwanted = request.only_if_known && stored.is_none() && previous.is_none();
        let key = if is_somebody_elses || is_unwanted {
            // Nothing is changed. A made-up key makes the answer look like any other.
            SubscriptionKey::generate(self.now())
        } else {
            let (subscription, _) = app.directory.register(&registration).await?;
            subscription.key
        };
        Ok(BrowserSubscribed {
            key,
            warnings: registration.warnings,
        })
    }

    /// An unknown browser gets the same answer as one that has chosen nothing.
    pub async fn browser_preferences(
        &self,
        app: &App,
        proof: &BrowserProof,
    ) -> Result<Preferences> {
        let own = find_own(app, proof).await?;
        let profile = own.map(|own| own.profile).unwrap_or_default();
        self.preferences(app, profile).await
    }

    pub async fn unsubscribe_browser(&self, app: &App, proof: &BrowserProof) -> Result<()> {
        if let Some(subscription) = find_own(app, proof).await? {
            app.directory.delete(subscription.key).await?;
        }
        Ok(())
    }
}

async fn find_own(app: &App, proof: &BrowserProof) -> Result<Option<Subscription>> {
    let locator = Locator::new(Channel::WebPush, "endpoint", &proof.endpoint)?;
    let found = app.directory.find(&locator).await?;
    Ok(found.filter(|found| has_auth(found, &proof.auth)))
}

fn has_auth(subscription: &Subscription, auth: &str) -> bool {
    // A damaged record has no secret to compare with. The endpoint is a secret too, and its browser
    // must be able to mend the record.
    if subscription.has_lost_address() {
        return true;
    }
    let Address::Browser { keys, .. } = &subscription.address else {
        return false;
    };
    let secrets = decode_base64(&keys.auth).zip(decode_base64(auth));
    secrets.is_some_and(|(stored, given)| verify_slices_are_equal(&stored, &given).is_ok())
}
