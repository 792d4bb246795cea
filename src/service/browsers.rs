//! A browser subscribing and unsubscribing itself, without a key.
//!
//! Knowing a subscription's `auth` secret proves that it is one's own. No answer depends on whether
//! somebody else's subscription exists.

use aws_lc_rs::constant_time::verify_slices_are_equal;

use super::errors::Result;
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
    /// The signature that proves the registration's `user`.
    pub signature: Option<String>,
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
        for topics in [&input.topics, &input.add_topics, &input.remove_topics]
            .into_iter()
            .flatten()
        {
            app.public.check_topics(topics)?;
        }
        if let Some(user) = &input.user {
            app.public.check_user(user, request.signature.as_deref())?;
        }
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
        let mut registration = input.check(&app.hosts)?;
        app.public.check_attributes(&registration.attributes)?;
        app.directory.convert(&mut registration.attributes).await?;
        let own = stored.as_ref().filter(|stored| has_auth(stored, &auth));
        let present_mutes = own.map(|own| own.profile.muted.clone()).unwrap_or_default();
        self.check_mutes(app, &registration.mutes, async { Ok(present_mutes) })
            .await?;

        let is_somebody_elses = stored.is_some() && own.is_none();
        let is_unwanted = request.only_if_known && stored.is_none() && previous.is_none();
        let key = if is_somebody_elses || is_unwanted {
            // Nothing is changed. A made-up key makes the answer look like any other.
            SubscriptionKey::generate(self.now())
        } else {
            registration.replace_only(app.public.topics());
            let (subscription, _) = app.directory.register(&registration).await?;
            subscription.key
        };
        Ok(BrowserSubscribed {
            key,
            warnings: registration.warnings,
        })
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
