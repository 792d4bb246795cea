//! Who is calling, and what they may do.

use std::sync::Arc;

use super::errors::Result;
use super::services::Services;
use crate::apps::App;
use crate::domain::{
    Action, AuditEntry, Broadcast, Grant, Name, Refusal, RefusalKind, Scope, excerpt,
};

/// The app that a key selects, and what the key may do there.
#[derive(Clone)]
pub struct Caller {
    pub app: Arc<App>,
    pub grant: Arc<Grant>,
}

impl Services {
    pub async fn authenticate(&self, key: &str) -> Result<Caller> {
        let holder = self.apps.keyring.find(key).await?;
        let caller = holder.and_then(|holder| {
            let app = self.apps.named(&holder.app)?;
            Some(Caller {
                app,
                grant: holder.grant,
            })
        });
        let detail = "no app has this key, or it is revoked or expired; use the one shown at the \
                      first start, or set `api_key`";
        caller.ok_or_else(|| Refusal::new(RefusalKind::Unauthorized, "unauthorized", detail))
    }

    /// Finds an app by its name, for callers who have no key.
    pub fn app_named(&self, name: &str) -> Result<Arc<App>> {
        let detail = "there is no such app; the top level of the settings is the app `default`";
        self.apps
            .named(name)
            .ok_or_else(|| Refusal::not_found(detail))
    }

    /// Writes an entry of the audit trail. Call it just before the action, so that no action goes
    /// unrecorded.
    pub(super) async fn record(
        &self,
        caller: &Caller,
        action: Action,
        target: Option<String>,
    ) -> Result<()> {
        let entry = self.audit_entry(caller, action, target);
        Ok(self.store.add_to_trail(vec![entry]).await?)
    }

    pub(super) fn audit_entry(
        &self,
        caller: &Caller,
        action: Action,
        target: Option<String>,
    ) -> AuditEntry {
        AuditEntry::new(
            &caller.app.name,
            caller.grant.author.clone(),
            action,
            target,
            self.now(),
        )
    }
}

fn forbidden(detail: impl Into<String>) -> Refusal {
    Refusal::forbidden("forbidden", detail)
}

impl Caller {
    /// Refuses the caller unless the key has one of `scopes`. `purpose` completes the sentence "the
    /// key needs the scope …".
    pub fn require(&self, scopes: &[Scope], purpose: &str) -> Result<()> {
        if scopes.iter().any(|scope| self.grant.has(*scope)) {
            return Ok(());
        }
        let names: Vec<_> = scopes.iter().map(<&str>::from).collect();
        Err(forbidden(format!(
            "the key needs the scope `{}` {purpose}; use another key",
            names.join("` or `")
        )))
    }

    /// A key may always reach its own broadcast. For another key's broadcast it needs `scope`.
    pub(super) fn require_unless_own(&self, broadcast: &Broadcast, scope: Scope) -> Result<()> {
        if !self.grant.covers_category(broadcast.spec.category.as_ref()) {
            return Err(forbidden(
                "the broadcast is outside this key's `categories`; use another key",
            ));
        }
        if self.grant.is_author(broadcast.spec.author.as_ref()) {
            return Ok(());
        }
        self.require(&[scope], "for another key's broadcast")
    }

    /// Refuses a key that may not use filters. A filter, or a count of those who match one, reveals
    /// people's attributes.
    pub(super) fn require_for_filter(&self) -> Result<()> {
        self.require(&[Scope::Attributes], "for `where`")
            .map_err(|refusal| refusal.about("audience.where"))
    }

    pub(super) fn require_category(&self, category: Option<&Name>) -> Result<()> {
        if self.grant.covers_category(category) {
            return Ok(());
        }
        let names: Vec<_> = self
            .grant
            .categories
            .iter()
            .flatten()
            .map(|name| name.0.as_str())
            .collect();
        let detail = format!(
            "this key's scope `send` holds only with a `category` among: {}",
            excerpt(&names.join(", "))
        );
        Err(forbidden(detail).about("category"))
    }

    /// A key that is not an admin's has idempotency keys and references of its own, so it can neither
    /// read nor block another key's. Returns its id, or an empty text for an admin's key.
    pub(super) fn owner(&self) -> &str {
        let id = self.grant.id().filter(|_| !self.grant.has(Scope::Admin));
        id.unwrap_or_default()
    }

    pub(super) fn own_idempotency_key(&self, key: &str) -> String {
        match self.owner() {
            "" => key.to_owned(),
            // A line break cannot occur in an idempotency key, so it separates the owner from the
            // key safely.
            owner => format!("{owner}\n{key}"),
        }
    }
}
