//! Stored templates and saved segments: keeping them, and filling them into requests.

use super::caller::Caller;
use super::errors::Result;
use super::page::{Page, PageRequest};
use super::precondition::{Precondition, edit_conflict, version_of_json};
use super::services::Services;
use crate::apps::App;
use crate::domain::{
    Action, AudienceInput, Definition, DefinitionKind, Invalid, Name, Refusal, Scope, Segment,
    StoredTemplate, excerpt, nearest_name, to_json,
};
use crate::store::{Expected, Saved, from_json, step_back};

/// A definition may be large, so only this many are in memory together.
const READ_AT_ONCE: usize = 50;
/// A misspelt name is compared with this many.
const MOST_SUGGESTED_FROM: usize = 1000;

fn missing(kind: DefinitionKind) -> Refusal {
    Refusal::not_found(format!(
        "this app has no such {kind}; names are case-sensitive"
    ))
}

impl Services {
    pub async fn list_definitions<D: Definition>(
        &self,
        caller: &Caller,
        PageRequest { after, limit }: PageRequest<String>,
    ) -> Result<Page<String, D>> {
        let after = after.unwrap_or_default();
        let reading = self
            .store
            .definitions_after(&caller.app.name, D::KIND, &after, limit + 1);
        let readable = |saved: Saved| Some((saved.name.0, from_json(&saved.body).ok()?));
        Ok(Page::of(
            reading.await?.into_iter().filter_map(readable),
            limit,
        ))
    }

    pub async fn definition<D: Definition>(&self, caller: &Caller, name: &Name) -> Result<D> {
        let saved = self
            .store
            .definition(&caller.app.name, D::KIND, name)
            .await?;
        let saved = saved.ok_or_else(|| missing(D::KIND))?;
        Ok(from_json(&saved.body)?)
    }

    pub async fn put_template(
        &self,
        caller: &Caller,
        path: &str,
        template: &mut StoredTemplate,
        precondition: Precondition,
    ) -> Result<()> {
        let name = template.take_name(path)?;
        self.approve(caller, template.trial()?).await?;
        self.put_definition(caller, Action::PutTemplate, name, template, precondition)
            .await
    }

    pub async fn put_segment(
        &self,
        caller: &Caller,
        path: &str,
        segment: &mut Segment,
        precondition: Precondition,
    ) -> Result<()> {
        let name = segment.take_name(path)?;
        segment.check_members()?;
        let app = &caller.app;
        let declared = self.store.declarations(&app.name).await?;
        let checked = segment
            .audience
            .clone()
            .check(&app.hosts, self.now(), &declared);
        let (target, _) = checked.map_err(|invalid| invalid.within("audience"))?;
        self.check_audience(app, &target).await?;
        self.put_definition(caller, Action::PutSegment, name, segment, precondition)
            .await
    }

    async fn put_definition<D: Definition>(
        &self,
        caller: &Caller,
        action: Action,
        name: Name,
        definition: &D,
        precondition: Precondition,
    ) -> Result<()> {
        let app = &caller.app.name;
        let kind = D::KIND;
        let stored = async {
            let saved = self.store.definition(app, kind, &name).await?;
            Ok(saved.map(|saved| saved.body))
        };
        let version = |body: &String| version_of_json(body);
        let expected = precondition.expected(kind.into(), stored, version).await?;
        self.record(caller, action, Some(name.0.clone())).await?;
        let body = to_json(definition);
        let saved = Saved { kind, name, body };
        if !self.store.put_definition(app, saved, expected).await? {
            return Err(edit_conflict(kind.into()));
        }
        Ok(())
    }

    pub async fn delete_definition(
        &self,
        caller: &Caller,
        kind: DefinitionKind,
        name: &Name,
    ) -> Result<()> {
        let app = &caller.app.name;
        if self.store.definition(app, kind, name).await?.is_none() {
            return Err(missing(kind));
        }
        let action = match kind {
            DefinitionKind::Template => Action::DeleteTemplate,
            DefinitionKind::Segment => Action::DeleteSegment,
        };
        self.record(caller, action, Some(name.0.clone())).await?;
        self.store.delete_definition(app, kind, name).await?;
        Ok(())
    }

    /// Reads the definition that a request names in `field`.
    pub(super) async fn named<D: Definition>(
        &self,
        app: &App,
        field: &str,
        name: &Name,
    ) -> Result<D> {
        let kind = D::KIND;
        if let Some(saved) = self.store.definition(&app.name, kind, name).await? {
            return Ok(from_json(&saved.body)?);
        }
        let names = self.names_of(app, kind).await?;
        let hint = match nearest_name(&name.0, &names) {
            Some(nearest) => format!("the nearest name is `{}`", excerpt(nearest)),
            None => format!("make it with PUT /v1/{kind}s/{{name}}"),
        };
        let detail = format!("there is no {kind} `{}`; {hint}", excerpt(&name.0));
        let code = match kind {
            DefinitionKind::Template => "unknown_template",
            DefinitionKind::Segment => "unknown_segment",
        };
        Err(Invalid::new(code, field, detail).into())
    }

    async fn names_of(&self, app: &App, kind: DefinitionKind) -> Result<Vec<String>> {
        let mut names = Vec::<String>::new();
        while names.len() < MOST_SUGGESTED_FROM {
            let after = names.last().map_or("", String::as_str);
            let page = self
                .store
                .definitions_after(&app.name, kind, after, READ_AT_ONCE)
                .await?;
            let is_last = page.len() < READ_AT_ONCE;
            names.extend(page.into_iter().map(|saved| saved.name.0));
            if is_last {
                break;
            }
        }
        Ok(names)
    }

    /// Fills in the segment that an audience names, and checks the broadcast that it follows.
    pub(super) async fn resolve(
        &self,
        caller: &Caller,
        audience: &mut AudienceInput,
    ) -> Result<()> {
        if let Some(name) = &audience.segment {
            let segment = self.named(&caller.app, "audience.segment", name).await?;
            audience.add_segment(segment);
        }
        let Some(after) = &audience.after else {
            return Ok(());
        };
        let field = "audience.after.broadcast";
        let found = self
            .find_broadcast(caller, &after.broadcast, Scope::Read)
            .await;
        let earlier = found.map_err(|refusal| refusal.about(field))?;
        if !earlier.spec.track || earlier.has_inline_recipients() {
            let detail =
                "`after` needs a broadcast that was sent with `track`, to registered devices";
            return Err(Invalid::new("not_tracked", field, detail).into());
        }
        Ok(())
    }

    pub(super) async fn erase_from_segments(&self, app: &App, user: &Name) -> Result<()> {
        let kind = DefinitionKind::Segment;
        let mut after = String::new();
        let mut round = 0;
        loop {
            let page = self
                .store
                .definitions_after(&app.name, kind, &after, READ_AT_ONCE)
                .await?;
            let is_last = page.len() < READ_AT_ONCE;
            let mut was_edited = false;
            for saved in page {
                let name = saved.name.0.clone();
                was_edited = !self.erase_from_segment(app, saved, user).await?;
                if was_edited {
                    break;
                }
                after = name;
            }
            if was_edited {
                round += 1;
                step_back(round).await?;
            } else if is_last {
                return Ok(());
            }
        }
    }

    /// Returns false if the segment has changed since it was read.
    async fn erase_from_segment(&self, app: &App, saved: Saved, user: &Name) -> Result<bool> {
        let Ok(mut segment) = from_json::<Segment>(&saved.body) else {
            return Ok(true);
        };
        if !segment.erase(user) {
            return Ok(true);
        }
        let changed = Saved {
            body: to_json(&segment),
            ..saved
        };
        let expected = Expected::Exactly(saved.body);
        Ok(self
            .store
            .put_definition(&app.name, changed, expected)
            .await?)
    }
}
