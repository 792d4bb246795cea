//! Sending a broadcast again to those for whom it failed.
//!
//! The retries that go back to one broadcast run one after the other, and each leaves out whom the
//! earlier ones reached. Each retry takes its number as its idempotency key in the store, so no two
//! can have the same number.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::caller::Caller;
use super::errors::Result;
use super::send::{Approved, Sent};
use super::services::Services;
use crate::directory::Failures;
use crate::domain::{
    Action, Audience, Broadcast, ByUser, Checked, Invalid, Person, Refusal, RetryInput, RetryOf,
    RetryRequest, Scope, Target, hash_key,
};
use crate::engine::AcceptError;
use crate::store::{Idempotency, StoreError};

/// A retry with more recipients than this is not indexed by person, and is searched for as a
/// campaign is.
const MOST_INDEXED: usize = 10_000;

/// A caller's request for a retry.
struct Wish<'a> {
    caller: &'a Caller,
    source: &'a Broadcast,
    request: RetryRequest,
    /// The hash of the caller's idempotency key, if they gave one.
    key_hash: Option<String>,
}

struct EarlierRetry {
    broadcast: Broadcast,
    /// Whether it was asked for under the same idempotency key as the present wish.
    has_same_key: bool,
}

/// Returns the idempotency key under which a retry is stored. It begins with a line break, which a
/// caller's key cannot, so the two never collide.
fn numbered_key(source: &Broadcast, number: usize) -> String {
    format!("\nretry/{}/{number}", source.first().0)
}

fn conflict(Invalid { code, detail, .. }: Invalid) -> Refusal {
    Refusal::conflict(code, detail)
}

impl Services {
    pub async fn retry(
        &self,
        caller: &Caller,
        id: &str,
        input: RetryInput,
        idempotency_key: Option<&str>,
    ) -> Result<Sent> {
        let request = input.check(self.now())?;
        let source = self.find_broadcast(caller, id, Scope::Admin).await?;
        if source.spec.summary.filter.is_some() {
            caller.require_for_filter()?;
        }
        let key_hash = idempotency_key.map(|key| hash_key(&caller.own_idempotency_key(key)));
        let wish = Wish {
            caller,
            source: &source,
            request,
            key_hash,
        };
        // If another retry or a correction wins the race, the second try sees it.
        for _ in 0..2 {
            if let Some(sent) = self.try_retry(&wish).await? {
                return Ok(sent);
            }
        }
        Err(StoreError::Contended.into())
    }

    /// Returns `None` if another member of the family came first.
    async fn try_retry(&self, wish: &Wish<'_>) -> Result<Option<Sent>> {
        let Wish {
            caller,
            source,
            request,
            key_hash,
        } = wish;
        // The family is read first, so that a retry which comes in between has taken the position
        // that this one asks for.
        let later_relatives = self.later_relatives(source).await?;
        let earlier_retries = self.retries_of(wish).await?;
        if !earlier_retries.iter().any(|earlier| earlier.has_same_key) {
            source
                .check_not_replaced(&later_relatives)
                .map_err(conflict)?;
        }
        if let Some(same) = wish.find_same(&earlier_retries)? {
            return Ok(Some(Sent::Before(same.clone())));
        }

        let earlier_ids = earlier_retries
            .iter()
            .map(|earlier| earlier.broadcast.id)
            .collect();
        let mut broadcast = source
            .retry(request, &later_relatives, earlier_ids, self.now())
            .map_err(conflict)?;
        self.take_turn_of_retry(&mut broadcast).await?;
        if let Some(category) = &broadcast.spec.category {
            self.check_category(&caller.app, "category", category)
                .await?;
        }
        let spec = Arc::make_mut(&mut broadcast.spec);
        spec.hides_attributes |= spec.message.template && !caller.grant.has(Scope::Attributes);
        let Some(retry_of) = spec.retry_of.clone() else {
            return Ok(None);
        };
        let idempotency = Idempotency {
            key: numbered_key(source, broadcast.retry_number()),
            fingerprint: key_hash.clone().unwrap_or_default(),
            expired_holder: None,
        };
        let approved = Approved {
            checked: self.with_kept_values(broadcast, &retry_of).await?,
            audit_entries: vec![self.audit_entry(
                caller,
                Action::RetryBroadcast,
                Some(source.id.into()),
            )],
        };
        match self
            .accept(caller, approved, Some(idempotency), None)
            .await?
        {
            Ok(accepted) => Ok(Some(Sent::Now(accepted))),
            Err(AcceptError::KeyTaken) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// The retries that have been made since the wish's source, oldest first.
    async fn retries_of(&self, wish: &Wish<'_>) -> Result<Vec<EarlierRetry>> {
        let source = wish.source;
        let mut found = Vec::new();
        loop {
            let key = numbered_key(source, source.retry_number() + found.len() + 1);
            let Some((broadcast, key_hash)) =
                self.store.broadcast_by_key(&source.app, &key).await?
            else {
                return Ok(found);
            };
            found.push(EarlierRetry {
                broadcast,
                has_same_key: wish.key_hash == Some(key_hash),
            });
        }
    }

    /// Adds what the retry is stored with: its recipients or its variables, and the people under
    /// whom it is indexed.
    async fn with_kept_values(&self, broadcast: Broadcast, retry_of: &RetryOf) -> Result<Checked> {
        let failures = Failures::new(&*self.store, retry_of, broadcast.spec.owners_unknown).await?;
        let mut target = Target::Registered(Audience::default());
        let mut named = None;
        if broadcast.has_inline_recipients() {
            target = Target::Inline(failures.into_recipients().await?);
            named = Some(Vec::new());
        } else if broadcast.spec.summary.named_count().is_some() {
            named = subscriptions_among(failures).await?;
        }
        let variables = match broadcast.spec.has_variables {
            true => self.store.all_variables(retry_of.source).await?,
            false => ByUser::new(),
        };
        Ok(Checked {
            broadcast,
            target,
            variables,
            named,
            template_attributes: BTreeSet::new(),
        })
    }
}

impl Wish<'_> {
    /// Finds an earlier retry that answers the wish, or refuses the wish if an earlier retry stands
    /// in its way.
    fn find_same<'a>(&self, earlier_retries: &'a [EarlierRetry]) -> Result<Option<&'a Broadcast>> {
        let matters =
            |earlier: &&EarlierRetry| earlier.has_same_key || earlier.broadcast.ending.is_none();
        let Some(EarlierRetry {
            broadcast,
            has_same_key,
        }) = earlier_retries.iter().find(matters)
        else {
            return Ok(None);
        };
        let asks_the_same =
            |of: &RetryOf| of.source == self.source.id && of.reasons == self.request.reasons;
        let may_read = self
            .caller
            .require_unless_own(broadcast, Scope::Read)
            .is_ok();
        if may_read && broadcast.spec.retry_of.as_ref().is_some_and(asks_the_same) {
            return Ok(Some(broadcast));
        }
        if *has_same_key {
            let detail = format!(
                "this key made the retry {} from another request; use a new key",
                broadcast.id
            );
            return Err(Invalid::new("idempotency_key_reused", "Idempotency-Key", detail).into());
        }
        let detail = format!(
            "the retry {} is still under way; wait for its end, or cancel it",
            broadcast.id
        );
        Err(Refusal::conflict("retry_under_way", detail))
    }
}

/// Returns the subscriptions that failed, or `None` if they are too many to index.
async fn subscriptions_among(mut failures: Failures<'_>) -> Result<Option<Vec<Person>>> {
    let mut people = BTreeSet::new();
    while let Some(failed) = failures.step().await? {
        people.extend(
            failed
                .iter()
                .map(|failure| Person::subscription(failure.key)),
        );
        if people.len() > MOST_INDEXED {
            return Ok(None);
        }
    }
    Ok(Some(people.into_iter().collect()))
}
