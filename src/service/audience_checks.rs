//! What looks like a mistake in an audience or a template, given the topics, users and attributes
//! that there are.

use std::collections::BTreeSet;

use futures::future::try_join_all;

use super::errors::Result;
use super::services::Services;
use crate::apps::App;
use crate::domain::{Audience, Filter, Name, Target, Warning, excerpt, nearest_name};

/// A misspelt name is compared with this many of those in use.
const MOST_SUGGESTED_FROM: usize = 300;
/// At most this many of an audience's topics are looked up.
const MOST_TOPICS_CHECKED: usize = 50;
const MOST_NAMED_IN_A_WARNING: usize = 5;

fn listed<'a>(names: impl ExactSizeIterator<Item = &'a Name>) -> String {
    let more = names.len().saturating_sub(MOST_NAMED_IN_A_WARNING);
    let shown: Vec<_> = names
        .take(MOST_NAMED_IN_A_WARNING)
        .map(|name| format!("`{}`", excerpt(&name.0)))
        .collect();
    if more == 0 {
        shown.join(", ")
    } else {
        format!("{} and {more} more", shown.join(", "))
    }
}

impl Services {
    /// Refuses a filter that a mistake would make too wide, and warns of the other mistakes.
    pub(super) async fn check_audience(&self, app: &App, target: &Target) -> Result<Vec<Warning>> {
        let Target::Registered(audience) = target else {
            return Ok(Vec::new());
        };
        let mut warnings = match &audience.filter {
            Some(filter) => self.check_filter(app, filter).await?,
            None => Vec::new(),
        };
        warnings.extend(unknown_topics(app, "except_topics", &audience.except_topics).await?);
        // A lone topic that nobody has shows as an audience without recipients.
        if let Some(topics) = audience.topics.as_ref().filter(|topics| topics.len() > 1) {
            warnings.extend(unknown_topics(app, "topics", topics).await?);
        }
        Ok(warnings)
    }

    pub(super) async fn check_filter(&self, app: &App, filter: &Filter) -> Result<Vec<Warning>> {
        let mut in_use = app.directory.types_of(filter.attribute_names()).await?;
        let has_unknown_name = in_use.len() < filter.attribute_names().len();
        if has_unknown_name {
            in_use.extend(
                app.directory
                    .attributes_after(None, MOST_SUGGESTED_FROM)
                    .await?,
            );
        }
        Ok(filter.check_against(&in_use)?)
    }
}

/// The checks that only a dry run makes, since they cost reads, or name users.
pub(super) async fn check_for_dry_run(
    app: &App,
    target: &Target,
    template_attributes: &BTreeSet<String>,
) -> Result<Vec<Warning>> {
    let Target::Registered(audience) = target else {
        return Ok(Vec::new());
    };
    let mut warnings = unknown_attributes(app, template_attributes).await?;
    if let Some(topic) = audience.topics.as_ref().filter(|topics| topics.len() == 1) {
        warnings.extend(unknown_topics(app, "topics", topic).await?);
    }
    if let Some(users) = &audience.users {
        warnings.extend(users_without_device(app, users).await?);
    }
    Ok(warnings)
}

async fn unknown_topics(
    app: &App,
    member: &str,
    topics: &BTreeSet<Name>,
) -> Result<Option<Warning>> {
    let checked = || topics.iter().take(MOST_TOPICS_CHECKED);
    let in_use = try_join_all(checked().map(|topic| app.directory.has_topic(topic))).await?;
    let unknown: Vec<_> = checked()
        .zip(in_use)
        .filter(|(_, is_used)| !is_used)
        .map(|(topic, _)| topic)
        .collect();
    if unknown.is_empty() {
        return Ok(None);
    }
    let detail = format!(
        "no subscription has the topic {}; names are case-sensitive",
        listed(unknown.into_iter())
    );
    Ok(Some(Warning::new(
        "unknown_topic",
        format!("audience.{member}"),
        detail,
    )))
}

async fn users_without_device(app: &App, users: &BTreeSet<Name>) -> Result<Option<Warning>> {
    let mut without = users.clone();
    let mut walk = app.walk(
        Audience {
            users: Some(users.clone()),
            ..Audience::everyone()
        },
        None,
    );
    while !walk.is_done() && !without.is_empty() {
        for user in walk
            .step()
            .await?
            .into_iter()
            .filter_map(|subscription| subscription.profile.user)
        {
            without.remove(&user);
        }
    }
    if without.is_empty() {
        return Ok(None);
    }
    let detail = format!(
        "no subscription belongs to {}; names are case-sensitive",
        listed(without.iter())
    );
    Ok(Some(Warning::new("unknown_user", "audience.users", detail)))
}

async fn unknown_attributes(app: &App, names: &BTreeSet<String>) -> Result<Vec<Warning>> {
    let in_use = app
        .directory
        .types_of(&Vec::from_iter(names.iter().cloned()))
        .await?;
    if in_use.len() == names.len() {
        return Ok(Vec::new());
    }
    let others = app
        .directory
        .attributes_after(None, MOST_SUGGESTED_FROM)
        .await?;
    let warning = |name: &String| {
        let nearest = nearest_name(name, others.iter().map(|(name, _)| name));
        let hint = nearest.map(|nearest| format!("; the nearest name is `{}`", excerpt(nearest)));
        let detail = format!(
            "a template reads `{}`, which nobody has{}",
            excerpt(name),
            hint.unwrap_or_default()
        );
        Warning::new("unknown_attribute", "template", detail)
    };
    Ok(names
        .iter()
        .filter(|name| !in_use.contains_key(*name))
        .map(warning)
        .collect())
}
