//! Making, listing and revoking API keys.

use super::caller::Caller;
use super::errors::Result;
use super::page::{Page, PageRequest};
use super::services::Services;
use crate::apps::new_key;
use crate::domain::{Action, AuditEntry, Grant, Invalid, KeyInput, Refusal, StoredKey, hash_key};
use crate::store::Damaged;

const MAX_KEYS: usize = 1000;

pub struct NewKey {
    pub stored: StoredKey,
    /// Only its hash is kept, so it can be shown only once.
    pub secret: String,
}

impl Services {
    /// Makes a key. A request that repeats an earlier idempotency key gives the earlier request's
    /// key a new secret instead.
    pub async fn create_key(
        &self,
        caller: &Caller,
        input: KeyInput,
        idempotency_key: Option<&str>,
    ) -> Result<NewKey> {
        let app = &caller.app;
        let created_at = self.now();
        let grant = input.check(created_at)?;
        for category in grant.categories.iter().flatten() {
            self.check_category(app, "categories", category).await?;
        }
        let request = idempotency_key.map(hash_key);
        let secret = new_key();
        let hash = hash_key(&secret);

        let _one_at_a_time = self.making_key.lock().await;
        let keys = self.apps.keyring.list(&app.name).await?;
        let earlier = keys
            .iter()
            .find(|key| request.is_some() && key.request == request);
        let stored = match earlier {
            Some(earlier) if earlier.grant.is_like(&grant) => StoredKey {
                hash,
                ..earlier.clone()
            },
            Some(earlier) => {
                let detail = format!(
                    "this `Idempotency-Key` made {} from another body; use a new one",
                    earlier.id()
                );
                return Err(
                    Invalid::new("idempotency_key_reused", "Idempotency-Key", detail).into(),
                );
            }
            None if keys.len() >= MAX_KEYS => {
                let detail = format!(
                    "the app has {MAX_KEYS} keys, which is the most; revoke some that are unused \
                     or expired"
                );
                return Err(Refusal::conflict("too_many_keys", detail));
            }
            None => StoredKey {
                app: app.name.to_string(),
                hash,
                grant,
                created_at,
                request,
                last_used_at: None,
            },
        };
        self.record_about_key(caller, Action::CreateKey, &stored.grant)
            .await?;
        self.store.add_key(&stored).await?;
        self.apps.keyring.refresh().await?;
        Ok(NewKey { stored, secret })
    }

    pub async fn list_keys(
        &self,
        caller: &Caller,
        page: PageRequest<String>,
    ) -> Result<Page<String, StoredKey>> {
        let keys = self.apps.keyring.list(&caller.app.name).await?;
        let ahead = keys
            .into_iter()
            .filter(|key| Some(key.id()) > page.after.as_deref());
        Ok(Page::of(
            ahead.map(|key| (key.id().to_owned(), key)),
            page.limit,
        ))
    }

    pub async fn revoke_key(&self, caller: &Caller, id: String) -> Result<()> {
        let keys = self.apps.keyring.list(&caller.app.name).await?;
        match keys.iter().find(|key| key.id() == id) {
            Some(key) => {
                self.record_about_key(caller, Action::RevokeKey, &key.grant)
                    .await?
            }
            // A damaged key does not tell its app, and it opens nothing, so any admin may delete
            // it.
            None if self.store.damage().forget(&Damaged::Key { id: id.clone() }) => {
                self.record(caller, Action::RevokeKey, Some(id.clone()))
                    .await?;
            }
            None => return Err(Refusal::no_such("key")),
        }
        let store = self.store.clone();
        let keyring = self.apps.keyring.clone();
        // It runs in a task of its own, so that a caller who hangs up cannot leave the key deleted
        // and still accepted.
        let task = tokio::spawn(async move {
            let deleted = store.delete_key(&id).await;
            let refreshed = keyring.refresh().await;
            deleted.and(refreshed)
        });
        Ok(task.await??)
    }

    async fn record_about_key(&self, caller: &Caller, action: Action, key: &Grant) -> Result<()> {
        let entry = AuditEntry {
            target_name: key.author.as_ref().map(|key| key.name.clone()),
            ..self.audit_entry(caller, action, key.id().map(str::to_owned))
        };
        Ok(self.store.add_to_trail(vec![entry]).await?)
    }
}
