//! What browsers and phones share: they may change only what the `public.*` settings allow, and see
//! only their own preferences.

use serde::Serialize;
use utoipa::ToSchema;

use super::errors::Result;
use super::services::Services;
use crate::apps::App;
use crate::domain::{Mutes, Name, Profile, Registration, RegistrationInput};

const CATEGORIES_A_READ: usize = 100;
/// A preferences screen gets those with a title among this many categories.
const MOST_CATEGORIES: usize = 1000;

/// A request's `user_token`. `Some(None)` signs out.
pub type UserToken = Option<Option<String>>;

#[derive(Serialize, ToSchema)]
pub struct Preferences {
    /// Its topics among `public.topics`.
    topics: Vec<Name>,
    /// The categories that this device has muted.
    #[schema(value_type = Vec<Name>)]
    muted: Mutes,
    /// The categories that have a title.
    categories: Vec<MutableCategory>,
}

#[derive(Serialize, ToSchema)]
struct MutableCategory {
    name: Name,
    title: String,
    #[schema(required)]
    description: Option<String>,
}

impl Services {
    /// Checks what a device asks for itself. `own` is its profile so far.
    pub(super) async fn check_own_registration(
        &self,
        app: &App,
        mut input: RegistrationInput,
        user_token: UserToken,
        own: Option<&Profile>,
    ) -> Result<Registration> {
        let topics = [&input.topics, &input.add_topics, &input.remove_topics];
        for topics in topics.into_iter().flatten() {
            app.public.check_topics(topics)?;
        }
        if let Some(Some(token)) = &user_token {
            input.user = Some(app.public.user_of(token, self.now())?);
        }
        let mut registration = input.check(&app.hosts)?;
        registration.logs_out = user_token == Some(None);
        registration.replace_only(app.public.topics());
        app.public.check_attributes(&registration.attributes)?;
        app.directory.convert(&mut registration.attributes).await?;
        let present_mutes = own.map(|own| own.muted.clone()).unwrap_or_default();
        self.check_mutes(app, &registration.mutes, async { Ok(present_mutes) })
            .await?;
        Ok(registration)
    }

    pub(super) async fn preferences(&self, app: &App, profile: Profile) -> Result<Preferences> {
        let mut topics = profile.topics;
        topics.retain(|topic| app.public.allows_topic(topic));
        Ok(Preferences {
            topics,
            muted: profile.muted,
            categories: self.titled_categories(app).await?,
        })
    }

    async fn titled_categories(&self, app: &App) -> Result<Vec<MutableCategory>> {
        let mut titled = Vec::new();
        let mut after = String::new();
        for _ in 0..MOST_CATEGORIES / CATEGORIES_A_READ {
            let reading = self
                .store
                .categories_after(&app.name, &after, CATEGORIES_A_READ);
            let page = reading.await?;
            let is_last_page = page.len() < CATEGORIES_A_READ;
            for category in page {
                after.clone_from(&category.name.0);
                titled.extend(category.title.map(|title| MutableCategory {
                    name: category.name,
                    title,
                    description: category.description,
                }));
            }
            if is_last_page {
                break;
            }
        }
        Ok(titled)
    }
}
