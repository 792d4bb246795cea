//! Looking before sending: the topics in use, and an audience's size.

use std::collections::BTreeMap;

use serde::Serialize;
use strum::VariantArray;
use utoipa::ToSchema;

use super::caller::Caller;
use super::errors::Result;
use super::page::{Page, PageRequest};
use super::services::Services;
use crate::apps::App;
use crate::directory::Personal;
use crate::domain::{
    Audience, AudienceInput, Channel, Declarations, Invalid, Name, Status, Subscription, Target,
    Warning, too_many_recipients,
};

#[derive(Serialize, ToSchema)]
pub struct Topic {
    name: Name,
    /// How many active subscriptions have it.
    subscriptions: u64,
}

#[derive(Serialize, ToSchema)]
pub struct AudienceSize {
    pub(super) total: u64,
    #[schema(value_type = BTreeMap<String, u64>)]
    channels: BTreeMap<Channel, u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub(super) warnings: Vec<Warning>,
}

impl AudienceSize {
    fn empty() -> Self {
        let channels = Channel::VARIANTS
            .iter()
            .map(|channel| (*channel, 0))
            .collect();
        Self {
            total: 0,
            channels,
            warnings: Vec::new(),
        }
    }

    fn count(&mut self, channel: Channel) {
        self.total += 1;
        *self.channels.entry(channel).or_default() += 1;
    }
}

pub(super) struct Measured {
    pub size: AudienceSize,
    /// The audience's first few subscriptions.
    pub first: Vec<Subscription>,
}

impl Services {
    pub async fn list_topics(
        &self,
        caller: &Caller,
        page: PageRequest<Name>,
    ) -> Result<Page<Name, Topic>> {
        let after = page.after.map(|name| name.0).unwrap_or_default();
        let sizes = self
            .store
            .topics(&caller.app.name, &after, page.limit + 1)
            .await?;
        let topics = sizes.into_iter().map(|(name, subscriptions)| {
            (
                name.clone(),
                Topic {
                    name,
                    subscriptions,
                },
            )
        });
        Ok(Page::of(topics, page.limit))
    }

    pub async fn count_audience(
        &self,
        caller: &Caller,
        mut input: AudienceInput,
    ) -> Result<AudienceSize> {
        self.resolve(caller, &mut input).await?;
        let app = &caller.app;
        let mut declared = Declarations::default();
        if input.has_filter() {
            caller.require_for_filter()?;
            declared = self.store.declarations(&app.name).await?;
        }
        let (target, _) = input.check(&app.hosts, self.now(), &declared)?;
        let mut warnings = self.check_audience(app, &target).await?;
        let mut size = self.measure(app, &target, 0).await?.size;
        warnings.append(&mut size.warnings);
        Ok(AudienceSize { warnings, ..size })
    }

    /// Refuses an audience that is over its ceiling. It stops counting as soon as that is known.
    pub(super) async fn keep_to_ceiling(
        &self,
        app: &App,
        target: &Target,
        ceiling: u64,
    ) -> Result<()> {
        let mut count = 0;
        match target {
            Target::Inline(recipients) => count = recipients.len() as u64,
            Target::Registered(audience) => {
                let mut walk = app.walk(audience.clone(), Some(Status::Active));
                if walk.names_few() {
                    count += walk.short_step().await?.len() as u64;
                }
                while !walk.is_done() && count <= ceiling {
                    count += walk.step().await?.len() as u64;
                }
            }
        }
        if count <= ceiling {
            return Ok(());
        }
        let detail = too_many_recipients(ceiling).detail;
        Err(Invalid::new("too_many_recipients", "max_recipients", detail).into())
    }

    /// Counts the audience, and keeps its first `most_kept` subscriptions.
    pub(super) async fn measure(
        &self,
        app: &App,
        target: &Target,
        most_kept: usize,
    ) -> Result<Measured> {
        let mut size = AudienceSize::empty();
        let mut first = Vec::new();
        let audience = match target {
            Target::Registered(audience) => audience,
            Target::Inline(recipients) => {
                for recipient in recipients {
                    size.count(recipient.address.channel());
                }
                return Ok(Measured { size, first });
            }
        };
        // The filter is applied here and not by the walk, so that those whom it leaves out are seen
        // too.
        let unfiltered = Audience {
            filter: None,
            ..audience.clone()
        };
        let mut walk = app.walk(unfiltered, Some(Status::Active));
        let mut exclusions = audience.filter.as_ref().map(|filter| filter.exclusions());
        while !walk.is_done() {
            let page = walk.step().await?;
            let users = Personal::for_audience(&*self.store, &app.name, audience, &page).await?;
            for (subscription, user) in page.into_iter().zip(users) {
                if let Some(exclusions) = &mut exclusions {
                    exclusions.note(&subscription, &user.attributes);
                }
                if !user.is_in(audience, &subscription, &app.hosts) {
                    continue;
                }
                size.count(subscription.address.channel());
                if first.len() < most_kept {
                    first.push(subscription);
                }
            }
        }
        if let Some(exclusions) = exclusions.filter(|_| size.total > 0) {
            size.warnings.extend(exclusions.warnings());
        }
        Ok(Measured { size, first })
    }
}
