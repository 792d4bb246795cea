//! A phone registering, reading and deleting itself, by a secret of its own.

use serde::Serialize;
use utoipa::ToSchema;

use super::errors::Result;
use super::self_service::Preferences;
use super::services::Services;
use crate::apps::App;
use crate::domain::{
    InstallationChange, InstallationId, InstallationInput, Name, Refusal, Subscription, Warning,
};

#[derive(Serialize, ToSchema)]
pub struct Installation {
    /// This is the id of its subscription.
    id: String,
    #[schema(required)]
    user: Option<Name>,
    #[serde(flatten)]
    preferences: Preferences,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    warnings: Vec<Warning>,
}

impl Services {
    pub async fn install(
        &self,
        app: &App,
        id: InstallationId,
        mut input: InstallationInput,
    ) -> Result<Installation> {
        let installed = app.directory.installed(&id).await?;
        let own = installed.device.as_ref();
        let user_token = input.user_token.take();
        let has_address = input.has_address();
        let (input, activities) = input.split(own.map(|own| &own.address), &app.hosts)?;
        let checking =
            self.check_own_registration(app, input, user_token, own.map(|own| &own.profile));
        let change = InstallationChange {
            id,
            registration: checking.await?,
            has_address,
            activities,
        };
        let device = app.directory.install(&change, installed).await?;
        self.show_installation(app, device, change.registration.warnings)
            .await
    }

    pub async fn installation(&self, app: &App, id: &InstallationId) -> Result<Installation> {
        let detail = "no installation has this secret; register it with PUT";
        let device = app.directory.installed(id).await?.device;
        let device = device.ok_or_else(|| Refusal::not_found(detail))?;
        self.show_installation(app, device, Vec::new()).await
    }

    pub async fn uninstall(&self, app: &App, id: &InstallationId) -> Result<()> {
        Ok(app.directory.uninstall(id).await?)
    }

    async fn show_installation(
        &self,
        app: &App,
        device: Subscription,
        warnings: Vec<Warning>,
    ) -> Result<Installation> {
        Ok(Installation {
            id: device.key.to_string(),
            user: device.profile.user.clone(),
            preferences: self.preferences(app, device.profile).await?,
            warnings,
        })
    }
}
