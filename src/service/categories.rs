//! Making, reading and deleting categories, and checking the names that requests give for them.

use super::caller::Caller;
use super::errors::Result;
use super::page::{Page, PageRequest};
use super::precondition::{Precondition, edit_conflict, version_of};
use super::services::Services;
use crate::apps::App;
use crate::domain::{Action, Category, Invalid, MuteChanges, Mutes, Name, Refusal, excerpt};
use crate::store::{self, Search, StoreError, Unreadable};

const CATEGORIES_A_READ: usize = 1000;

fn missing() -> Refusal {
    Refusal::not_found("this app has no such category; names are case-sensitive")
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
        let children = self.children_of(app, &category.name).await?;
        self.check_parent(app, category, &children).await?;
        self.check_open_time(app, category, &children).await?;
        let stored = self.store.category(&app.name, &category.name);
        let expected = precondition
            .expected("category", stored, version_of)
            .await?;
        self.record(caller, Action::PutCategory, Some(category.name.0.clone()))
            .await?;
        if !self
            .store
            .put_category(&app.name, category, expected)
            .await?
        {
            return Err(edit_conflict("category"));
        }
        // This is done even if nothing has changed, so that repeating a request finishes one that
        // was broken off.
        for name in children.iter().chain([&category.name]) {
            self.engine.steering.wake_category(&app.name, name).await?;
        }
        Ok(())
    }

    /// Refuses quiet hours that, with a parent's or a child's, would never end.
    async fn check_open_time(
        &self,
        app: &App,
        category: &Category,
        children: &[Name],
    ) -> Result<()> {
        let Some(own) = category.quiet_hours else {
            return Ok(());
        };
        for name in category.parent.iter().chain(children) {
            let relative = self.store.category(&app.name, name).await?;
            let hours = relative.and_then(|relative| relative.quiet_hours);
            if hours.is_some_and(|hours| own.fills_the_day_with(hours)) {
                let detail = format!(
                    "with those of `{}`, these quiet hours fill the whole day; leave some time open",
                    excerpt(&name.0)
                );
                return Err(Invalid::new("invalid_category", "quiet_hours", detail).into());
            }
        }
        Ok(())
    }

    async fn children_of(&self, app: &App, parent: &Name) -> Result<Vec<Name>> {
        let mut children = Vec::new();
        let mut after = String::new();
        loop {
            let reading = self
                .store
                .categories_after(&app.name, &after, CATEGORIES_A_READ);
            let page = reading.await?;
            let Some(last) = page.last() else {
                return Ok(children);
            };
            after.clone_from(&last.name.0);
            let own = page
                .into_iter()
                .filter(|child| child.parent.as_ref() == Some(parent));
            children.extend(own.map(|child| child.name));
        }
    }

    async fn check_parent(&self, app: &App, category: &Category, children: &[Name]) -> Result<()> {
        let Some(name) = &category.parent else {
            return Ok(());
        };
        let cause = if *name == category.name {
            "a category cannot be its own parent".to_owned()
        } else if let Some(child) = children.first() {
            format!("it is the parent of `{}`", excerpt(&child.0))
        } else {
            let parent = self.store.category(&app.name, name).await?;
            let parent = parent.ok_or_else(|| Category::unknown("parent", name))?;
            if parent.parent.is_none() {
                return Ok(());
            }
            format!("`{}` has a parent itself", excerpt(&name.0))
        };
        let detail = format!("{cause}; parents are one level deep");
        Err(Invalid::new("invalid_category", "parent", detail).into())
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
        if let Some(child) = self.children_of(&caller.app, name).await?.first() {
            let detail = format!(
                "this category is the parent of others, such as `{}`; change those first",
                excerpt(&child.0)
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
