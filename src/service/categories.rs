//! Making, reading and deleting categories, and checking the names that requests give for them.

use super::caller::Caller;
use super::errors::Result;
use super::page::{Page, PageRequest};
use super::services::Services;
use crate::apps::App;
use crate::domain::{
    Action, Category, MuteChanges, Mutes, Name, Refusal, RefusalKind, hash_key, to_json,
};
use crate::store::{self, Expected, Search, StoreError, Unreadable};

/// A condition on the stored category, which must hold for a change to go ahead.
pub enum Precondition {
    None,
    DoesNotExist,
    Exists,
    /// It must have one of these versions.
    HasVersion(Vec<String>),
}

/// A text that changes whenever the category does.
pub fn version_of(category: &Category) -> String {
    format!("{:.32}", hash_key(&to_json(category)))
}

fn missing() -> Refusal {
    Refusal::not_found("this app has no such category; names are case-sensitive")
}

fn edit_conflict() -> Refusal {
    let detail =
        "the category is no longer as you read it; read it again, and make your change to that";
    Refusal::new(RefusalKind::EditConflict, "edit_conflict", detail)
}

impl Services {
    pub async fn list_categories(
        &self,
        caller: &Caller,
        page: PageRequest<String>,
    ) -> Result<Page<String, Category>> {
        let after = page.after.unwrap_or_default();
        let found = self
            .store
            .categories_after(&caller.app.name, &after, page.limit + 1)
            .await?;
        Ok(Page::of(
            found
                .into_iter()
                .map(|category| (category.name.0.clone(), category)),
            page.limit,
        ))
    }

    pub async fn category(&self, caller: &Caller, name: &Name) -> Result<Category> {
        self.store
            .category(&caller.app.name, name)
            .await?
            .ok_or_else(missing)
    }

    pub async fn put_category(
        &self,
        caller: &Caller,
        category: &Category,
        precondition: Precondition,
    ) -> Result<()> {
        let app = &caller.app;
        let expected = self
            .expected_category(app, &category.name, precondition)
            .await?;
        self.record(caller, Action::PutCategory, Some(category.name.0.clone()))
            .await?;
        if !self
            .store
            .put_category(&app.name, category, expected)
            .await?
        {
            return Err(edit_conflict());
        }
        // This is done even if nothing has changed, so that repeating a request finishes one that
        // was broken off.
        Ok(self
            .engine
            .steering
            .wake_category(&app.name, &category.name)
            .await?)
    }

    async fn expected_category(
        &self,
        app: &App,
        name: &Name,
        precondition: Precondition,
    ) -> Result<Expected<Category>> {
        if matches!(precondition, Precondition::None) {
            return Ok(Expected::Anything);
        }
        match (precondition, self.store.category(&app.name, name).await?) {
            (Precondition::DoesNotExist, None) => Ok(Expected::Nothing),
            (Precondition::Exists, Some(stored)) => Ok(Expected::Exactly(stored)),
            (Precondition::HasVersion(versions), Some(stored))
                if versions.contains(&version_of(&stored)) =>
            {
                Ok(Expected::Exactly(stored))
            }
            _ => Err(edit_conflict()),
        }
    }

    pub async fn delete_category(&self, caller: &Caller, name: &Name) -> Result<()> {
        let app = &caller.app.name;
        let search = Search {
            only_unfinished: true,
            category: Some(name.clone()),
            ..Search::default()
        };
        if let Some(id) = self
            .store
            .broadcasts(app, search, 1)
            .await?
            .first()
            .map(Unreadable::id_of)
        {
            let detail = format!(
                "unfinished broadcasts use this category, such as {id}; wait for them, or cancel \
                 them"
            );
            return Err(Refusal::conflict("category_in_use", detail));
        }
        match self.store.category(app, name).await {
            Ok(None) => return Err(missing()),
            // Deleting is one way to get rid of a damaged category.
            Ok(Some(_)) | Err(StoreError::Unreadable(_)) => {}
            Err(error) => return Err(error.into()),
        }
        self.record(caller, Action::DeleteCategory, Some(name.0.clone()))
            .await?;
        if self.store.delete_category(app, name).await? {
            Ok(())
        } else {
            Err(missing())
        }
    }

    /// Refuses a name that is no category. `field` is where the request gave it.
    pub(super) async fn check_category(&self, app: &App, field: &str, name: &Name) -> Result<()> {
        match self.store.category(&app.name, name).await? {
            Some(_) => Ok(()),
            None => Err(Category::unknown(field, name).into()),
        }
    }

    /// Refuses a misspelt mute, which would not be honoured. One of the `present_mutes` may stay,
    /// even if its category has been deleted since. They are read only if the changes add a mute.
    pub(super) async fn check_mutes(
        &self,
        app: &App,
        changes: &MuteChanges,
        present_mutes: impl Future<Output = store::Result<Mutes>>,
    ) -> Result<()> {
        let added: Vec<_> = changes.added().collect();
        if added.is_empty() {
            return Ok(());
        }
        let mut allowed = present_mutes.await?;
        for (field, name) in added {
            if allowed.insert(name.clone()) {
                self.check_category(app, field, name).await?;
            }
        }
        Ok(())
    }
}
