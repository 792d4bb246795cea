//! The attributes that are in use, and their declared types.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use utoipa::ToSchema;

use super::caller::Caller;
use super::errors::Result;
use super::page::{Page, PageRequest};
use super::services::Services;
use crate::apps::App;
use crate::domain::{Action, AttributeType, DeclaredType, Invalid, Refusal, check_attribute_name};
use crate::store::HolderCounts;

const MAX_DECLARATIONS: usize = 2000;

#[derive(Serialize, ToSchema)]
pub struct Attribute {
    name: String,
    /// The types of its values, as they were stored. It is empty if nobody has the attribute.
    types: BTreeSet<AttributeType>,
    #[schema(required)]
    declared: Option<DeclaredType>,
}

#[derive(Serialize, ToSchema)]
pub struct AttributeUse {
    #[serde(flatten)]
    attribute: Attribute,
    /// How many users have it.
    users: u64,
    /// How many subscriptions have it themselves.
    subscriptions: u64,
}

/// Returns a name as the store's index sorts it. The index has a dot after each name, which decides
/// the order of `a` and `a-b`.
fn place_in_index(name: &str) -> String {
    format!("{name}.")
}

impl Services {
    pub async fn list_attributes(
        &self,
        caller: &Caller,
        page: PageRequest<String>,
    ) -> Result<Page<String, Attribute>> {
        let app = &caller.app;
        let in_use = app
            .directory
            .attributes_after(page.after.as_deref(), page.limit + 1)
            .await?;
        let declarations = self.store.declarations(&app.name).await?;
        let start = page.after.as_deref().map(place_in_index);
        let declared_names = declarations
            .0
            .keys()
            .filter(|name| Some(place_in_index(name)) > start);
        let only_declared = declared_names.map(|name| (name.clone(), BTreeSet::new()));

        let mut attributes = BTreeMap::new();
        for (name, types) in only_declared.chain(in_use) {
            let declared = declarations.type_of(&name);
            attributes.insert(
                place_in_index(&name),
                Attribute {
                    name,
                    types,
                    declared,
                },
            );
        }
        let found = attributes
            .into_values()
            .map(|attribute| (attribute.name.clone(), attribute));
        Ok(Page::of(found, page.limit))
    }

    pub async fn attribute_use(&self, caller: &Caller, name: String) -> Result<AttributeUse> {
        let attribute = self.attribute(&caller.app, name).await?;
        if attribute.types.is_empty() && attribute.declared.is_none() {
            return Err(Refusal::not_found(
                "nobody has this attribute, and it is not declared; names are case-sensitive",
            ));
        }
        let HolderCounts {
            users,
            subscriptions,
        } = self
            .store
            .count_holders(&caller.app.name, &attribute.name)
            .await?;
        Ok(AttributeUse {
            attribute,
            users,
            subscriptions,
        })
    }

    pub async fn declare(
        &self,
        caller: &Caller,
        name: String,
        declared: DeclaredType,
    ) -> Result<Attribute> {
        let app = &caller.app;
        let attribute = self.attribute(app, name).await?;
        let is_new = attribute.declared.is_none();
        if is_new && self.store.declarations(&app.name).await?.0.len() >= MAX_DECLARATIONS {
            let detail = format!(
                "the app has declared {MAX_DECLARATIONS} attributes, which is the most; take \
                 some back"
            );
            return Err(Refusal::conflict("too_many_attributes", detail));
        }
        self.record(
            caller,
            Action::DeclareAttribute,
            Some(attribute.name.clone()),
        )
        .await?;
        self.store
            .declare(&app.name, &attribute.name, Some(declared))
            .await?;
        Ok(Attribute {
            declared: Some(declared),
            ..attribute
        })
    }

    pub async fn undeclare(&self, caller: &Caller, name: String) -> Result<()> {
        let attribute = self.attribute(&caller.app, name).await?;
        if attribute.declared.is_none() {
            return Err(Refusal::not_found(
                "this attribute is not declared; names are case-sensitive",
            ));
        }
        self.record(
            caller,
            Action::UndeclareAttribute,
            Some(attribute.name.clone()),
        )
        .await?;
        Ok(self
            .store
            .declare(&caller.app.name, &attribute.name, None)
            .await?)
    }

    async fn attribute(&self, app: &App, name: String) -> Result<Attribute> {
        check_attribute_name(&name)
            .map_err(|fault| Invalid::new("invalid_attribute", "name", fault))?;
        let declared = self.store.declarations(&app.name).await?.type_of(&name);
        let mut in_use = app.directory.types_of(std::slice::from_ref(&name)).await?;
        let types = in_use.remove(&name).unwrap_or_default();
        Ok(Attribute {
            name,
            types,
            declared,
        })
    }
}
