//! Changes to one app's users, and the attributes that users and subscriptions have. Like a change
//! to a subscription, each is written only if nothing changed since it was read.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use futures::future::try_join_all;

use super::names_in_use::MAX_NAMES;
use super::subscriptions::{Directory, DirectoryError, OnConflict, Registered};
use crate::domain::{
    AttributeType, Attributes, Invalid, MuteChanges, Name, Person, SubscriptionKey, TypesInUse,
    User, UserDamage,
};
use crate::store::{Change, Erased, Index, Result, UserChange, step_back};

const SUBSCRIPTIONS_A_STEP: usize = 1000;
const NAMES_AT_ONCE: usize = 50;
const TYPES_A_NAME: usize = 5;

pub struct UserPatch {
    pub name: Name,
    /// Changes to the attributes; `None` removes them all.
    pub attributes: Option<Attributes>,
    pub mutes: MuteChanges,
}

impl UserPatch {
    pub fn apply(&self, known: Option<&User>) -> Result<User, Invalid> {
        let damage = known.map(|known| known.damage).unwrap_or_default();
        if (damage.attributes && self.attributes.is_some())
            || (damage.muted && self.mutes.all.is_none())
        {
            let cure = if damage.muted {
                "give `muted` anew"
            } else {
                "set `attributes` to null, and give them anew"
            };
            let detail = format!("the user's stored record is damaged; {cure}, or erase the user");
            return Err(Invalid::whole("damaged_record", detail));
        }
        let before = known.map_or(Attributes::NONE, |known| &known.attributes);
        let attributes = self
            .attributes
            .as_ref()
            .map(|changes| before.changed_by(changes))
            .transpose()?;
        let mut muted = known.map(|known| known.muted.clone()).unwrap_or_default();
        self.mutes.apply(&mut muted)?;
        Ok(User {
            name: self.name.clone(),
            attributes: attributes.unwrap_or_default(),
            muted,
            damage: UserDamage::default(),
            revision: fastrand::i64(..),
        })
    }
}

impl Directory {
    pub async fn look_up_users(&self, names: BTreeSet<&Name>) -> Result<HashMap<Name, User>> {
        let users = self
            .store
            .users(&self.app, names.into_iter().cloned().collect())
            .await?;
        Ok(users
            .into_iter()
            .flatten()
            .map(|user| (user.name.clone(), user))
            .collect())
    }

    pub async fn patch_user(&self, patch: &UserPatch) -> Result<User, DirectoryError> {
        let mut round = 0;
        loop {
            let known = self
                .store
                .users(&self.app, vec![patch.name.clone()])
                .await?
                .pop()
                .flatten();
            let user = patch.apply(known.as_ref())?;
            let change = UserChange {
                user: user.clone(),
                replaces: known.map(|known| known.revision),
            };
            if self.store.change_users(&self.app, vec![change]).await? == [true] {
                return Ok(user);
            }
            round += 1;
            step_back(round).await?;
        }
    }

    /// Applies the patches as if one after the other, but with one write for each user.
    pub async fn patch_users(
        &self,
        patches: &[UserPatch],
        on_conflict: OnConflict,
    ) -> Result<Vec<Result<Registered, Invalid>>> {
        let mut results = vec![Ok(Registered::Skipped); patches.len()];
        let mut left = Vec::from_iter(0..patches.len());
        let mut round = 0;
        loop {
            let mut users = self
                .look_up_users(left.iter().map(|index| &patches[*index].name).collect())
                .await?;
            let mut replaced = BTreeMap::new();
            for &index in &left {
                let patch = &patches[index];
                let known = users.get(&patch.name);
                let revision = known.map(|known| known.revision);
                if known.is_some() && on_conflict == OnConflict::Skip {
                    results[index] = Ok(Registered::Skipped);
                    continue;
                }
                results[index] = match patch.apply(known) {
                    Ok(user) => {
                        replaced.entry(&patch.name).or_insert(revision);
                        match users.insert(patch.name.clone(), user) {
                            Some(_) => Ok(Registered::Updated),
                            None => Ok(Registered::Created),
                        }
                    }
                    Err(invalid) => Err(invalid),
                };
            }
            let change = |(name, replaces): (&&Name, &_)| {
                Some(UserChange {
                    user: users.remove(*name)?,
                    replaces: *replaces,
                })
            };
            let took_effect = self
                .store
                .change_users(&self.app, replaced.iter().filter_map(change).collect())
                .await?;
            let lost: HashSet<_> = replaced
                .into_keys()
                .zip(took_effect)
                .filter(|(_, done)| !done)
                .map(|(name, _)| name)
                .collect();
            left.retain(|index| lost.contains(&patches[*index].name));
            if left.is_empty() {
                return Ok(results);
            }
            round += 1;
            step_back(round).await?;
        }
    }

    /// Returns how many subscriptions the user had, and what else there was. The record goes last:
    /// without it, their devices would match a filter such as `$ne`.
    pub async fn erase(&self, user: Name) -> Result<(usize, Erased)> {
        let mut deleted = 0;
        for round in 0.. {
            let theirs = Index::Users(vec![user.clone()]);
            let found = self
                .store
                .page(&self.app, theirs, SubscriptionKey(0), SUBSCRIPTIONS_A_STEP)
                .await?;
            if found.is_empty() {
                break;
            }
            // A device that failed as an inline recipient is kept under its address. That record is
            // erased first, since only the subscription links it to the user.
            let addresses = found
                .iter()
                .map(|subscription| Person::holder_of(&subscription.address))
                .collect();
            self.store.erase_variables(&self.app, addresses).await?;
            let took_effect = self
                .store
                .change_subscriptions(found.iter().map(Change::delete).collect())
                .await?;
            match took_effect.iter().filter(|done| **done).count() {
                0 => step_back(round).await?,
                count => deleted += count,
            }
        }
        let erased = self.store.erase_user(&self.app, &user).await?;
        Ok((deleted, erased))
    }

    /// Prepares changes for being written: it converts them to their declared types, and counts
    /// their names.
    pub async fn convert(&self, changes: &mut Attributes) -> Result<(), DirectoryError> {
        if changes.is_empty() {
            return Ok(());
        }
        let declared = self.store.declarations(&self.app).await?;
        *changes = declared.convert(std::mem::take(changes))?;
        self.admit_names(changes).await
    }

    /// Refuses changes that would give the app more attribute names than it may have.
    pub async fn admit_names(&self, changes: &Attributes) -> Result<(), DirectoryError> {
        if changes.is_empty() {
            return Ok(());
        }
        let mut known = self.names_in_use.lock().await;
        let mut new_names = known.new_among(changes);
        if !new_names.is_empty() && known.needs_reading_for(new_names.len()) {
            let stored = self.attributes_after(None, MAX_NAMES + 1).await?;
            known.replace(stored.into_iter().map(|(name, _)| name));
            new_names = known.new_among(changes);
        }
        // An app may already have more names than the limit. Names that are in use can still be
        // written.
        if known.is_incomplete() && self.types_of(&new_names).await?.len() == new_names.len() {
            return Ok(());
        }
        Ok(known.add(new_names)?)
    }

    /// Gives stored attributes their declared types, for showing them.
    pub async fn read_as_declared(&self, stored: Vec<&mut Attributes>) -> Result<()> {
        if stored.iter().all(|attributes| attributes.is_empty()) {
            return Ok(());
        }
        let declared = self.store.declarations(&self.app).await?;
        if declared.is_empty() {
            return Ok(());
        }
        for attributes in stored {
            *attributes = Attributes::of(&declared.read(attributes));
        }
        Ok(())
    }

    /// Returns the first `limit` attributes in use after the one named `after`, with their types.
    pub async fn attributes_after(
        &self,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<(String, BTreeSet<AttributeType>)>> {
        // In the bounds, `/` is the byte after `.`, and `0` the one after `/`.
        let after = match after {
            Some(name) => format!("{}/{name}/", self.app),
            None => format!("{}/", self.app),
        };
        let before = format!("{}0", self.app);
        let mut found = self
            .attributes_between(&after, &before, limit * TYPES_A_NAME)
            .await?;
        found.truncate(limit);
        Ok(found)
    }

    /// Returns the stored types of each name. A name that nobody has is left out.
    pub async fn types_of(&self, names: &[String]) -> Result<TypesInUse> {
        let look_up = async |name| {
            let [after, before] = [".", "/"].map(|end| format!("{}/{name}{end}", self.app));
            self.attributes_between(&after, &before, TYPES_A_NAME).await
        };
        let mut found = TypesInUse::new();
        for chunk in names.chunks(NAMES_AT_ONCE) {
            let attributes = try_join_all(chunk.iter().map(look_up)).await?;
            found.extend(attributes.into_iter().flatten());
        }
        Ok(found)
    }

    async fn attributes_between(
        &self,
        after: &str,
        before: &str,
        limit: usize,
    ) -> Result<Vec<(String, BTreeSet<AttributeType>)>> {
        let typed_names = self.store.typed_names(after, before, limit).await?;
        let split: Vec<_> = typed_names
            .iter()
            .filter_map(|typed| typed[self.app.len() + 1..].split_once('.'))
            .collect();
        let mut attributes = Vec::new();
        for same_name in split.chunk_by(|a, b| a.0 == b.0) {
            let name = same_name[0].0.to_owned();
            let types: BTreeSet<AttributeType> = same_name
                .iter()
                .filter_map(|(_, kind)| kind.parse().ok())
                .collect();
            attributes.push((name, types));
        }
        Ok(attributes)
    }
}
