//! Registering, reading, changing and deleting subscriptions, for a backend.

use super::caller::Caller;
use super::errors::Result;
use super::page::{Page, PageRequest};
use super::selection::Selection;
use super::services::Services;
use crate::apps::App;
use crate::directory::Registered;
use crate::domain::{
    Action, Invalid, Patch, Profile, Refusal, RegistrationInput, Scope, Subscription,
    SubscriptionKey, SubscriptionView,
};

/// A list reads at least this many subscriptions at once, since its filter may pass few of them.
const LEAST_STEP: usize = 200;
/// One request looks at no more subscriptions than this, however few match.
const MOST_SEARCHED: usize = 20_000;

pub struct RegisterOutcome {
    pub subscription: SubscriptionView,
    pub is_new: bool,
}

fn missing() -> Refusal {
    Refusal::no_such("subscription")
}

fn key_of(id: &str) -> Result<SubscriptionKey> {
    SubscriptionKey::parse(id).ok_or_else(missing)
}

async fn view(app: &App, mut subscription: Subscription) -> Result<SubscriptionView> {
    app.directory
        .read_as_declared(vec![&mut subscription.profile.attributes])
        .await?;
    Ok(subscription.into())
}

impl Services {
    pub async fn register(
        &self,
        caller: &Caller,
        input: RegistrationInput,
    ) -> Result<RegisterOutcome> {
        let app = &caller.app;
        let mut registration = input.check(&app.hosts)?;
        app.directory.convert(&mut registration.attributes).await?;
        let present_mutes = async {
            let known = app.directory.find(&registration.locator).await?;
            Ok(known.map(|known| known.profile.muted).unwrap_or_default())
        };
        self.check_mutes(app, &registration.mutes, present_mutes)
            .await?;
        let (mut subscription, registered) = app.directory.register(&registration).await?;
        if !caller.grant.has(Scope::Subscribers) {
            // This key sees only what it has set. Otherwise registering a token would tell whose it
            // is.
            subscription.profile = Profile::default();
            registration.change(&mut subscription.profile)?;
        }
        Ok(RegisterOutcome {
            subscription: view(app, subscription)
                .await?
                .with_warnings(registration.warnings),
            is_new: registered == Registered::Created,
        })
    }

    pub async fn list_subscriptions(
        &self,
        caller: &Caller,
        selection: Selection,
        PageRequest { after, limit }: PageRequest<SubscriptionKey>,
    ) -> Result<Page<SubscriptionKey, SubscriptionView>> {
        let step = LEAST_STEP.max(limit + 1);
        let walk = self.walk_selection(&caller.app, selection).await?;
        let mut walk = walk.after(after.unwrap_or_default()).in_steps_of(step);
        let mut found = Vec::new();
        let mut searched = 0;
        while found.len() <= limit && !walk.is_done() && searched < MOST_SEARCHED {
            found.extend(walk.step().await?);
            searched += step;
        }
        let attributes = found
            .iter_mut()
            .map(|subscription| &mut subscription.profile.attributes);
        caller
            .app
            .directory
            .read_as_declared(attributes.collect())
            .await?;
        let views = found
            .into_iter()
            .map(|subscription| (subscription.key, subscription.into()));
        let reached = (!walk.is_done()).then(|| walk.cursor());
        Ok(Page::of(views, limit).or_continue_at(reached))
    }

    pub async fn subscription(&self, caller: &Caller, id: &str) -> Result<SubscriptionView> {
        let subscription = caller
            .app
            .directory
            .get(key_of(id)?)
            .await?
            .ok_or_else(missing)?;
        view(&caller.app, subscription).await
    }

    pub async fn change_subscription(
        &self,
        caller: &Caller,
        id: &str,
        mut patch: Patch,
    ) -> Result<SubscriptionView> {
        let app = &caller.app;
        let key = key_of(id)?;
        if let Some(changes) = patch.attributes_mut() {
            app.directory.convert(changes).await?;
        }
        let present_mutes = async {
            let known = app.directory.get(key).await?;
            Ok(known.map(|known| known.profile.muted).unwrap_or_default())
        };
        self.check_mutes(app, &patch.mutes(), present_mutes).await?;
        let mut changed = app
            .directory
            .edit(key, |profile| patch.apply(profile))
            .await?
            .ok_or_else(missing)?;
        if caller.grant.has(Scope::Subscribers) {
            return view(app, changed).await;
        }
        // This key sees only what it has set. Otherwise an empty change would read any
        // subscription.
        changed.profile = Profile::default();
        patch.apply(&mut changed.profile)?;
        Ok(SubscriptionView::from(changed).without_address())
    }

    pub async fn delete_subscription(&self, caller: &Caller, id: &str) -> Result<()> {
        let directory = &caller.app.directory;
        let subscription = directory.get(key_of(id)?).await?.ok_or_else(missing)?;
        self.record(caller, Action::DeleteSubscription, Some(id.to_owned()))
            .await?;
        if directory.delete(subscription.key).await? {
            Ok(())
        } else {
            Err(missing())
        }
    }

    /// Returns false if the address is unknown, or is no longer that user's.
    pub async fn log_out(&self, caller: &Caller, input: RegistrationInput) -> Result<bool> {
        let directory = &caller.app.directory;
        let locator = input.locator()?;
        if input.user.is_none() {
            let detail = "give the `user` who is logging out, so that a late request cannot log \
                          out the device's next user";
            return Err(Invalid::new("user_required", "user", detail).into());
        }
        let is_theirs = |profile: &Profile| profile.user == input.user;
        let Some(found) = directory
            .find(&locator)
            .await?
            .filter(|found| is_theirs(&found.profile))
        else {
            return Ok(false);
        };
        // The user is compared again, since the device may change hands before this is written.
        let log_out = |profile: &mut Profile| {
            if is_theirs(profile) {
                profile.log_out();
            }
            Ok(())
        };
        let changed = directory.edit(found.key, log_out).await?;
        Ok(changed.is_some_and(|changed| changed.profile.user.is_none()))
    }
}
