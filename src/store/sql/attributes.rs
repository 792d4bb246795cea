//! Counts the holders of each attribute, in the write that changes them.

use std::collections::BTreeMap;

use super::connection::Connection;
use super::values::{Value, values};
use crate::domain::{AttributeType, Attributes};
use crate::store::error::Result;

#[derive(Clone, Copy, PartialEq)]
pub enum Holder {
    User,
    Device,
}

/// Collects how one write changes the number of holders of each attribute.
pub struct Holders {
    holder: Holder,
    /// These changes are keyed by app and name.
    of_name: BTreeMap<String, i64>,
    /// These changes are keyed by app, name and type.
    of_type: BTreeMap<String, i64>,
}

fn add(counts: &mut BTreeMap<String, i64>, name: &str, change: i64) {
    match counts.get_mut(name) {
        Some(count) => *count += change,
        None => drop(counts.insert(name.to_owned(), change)),
    }
}

impl Holders {
    pub fn new(holder: Holder) -> Self {
        Self {
            holder,
            of_name: BTreeMap::new(),
            of_type: BTreeMap::new(),
        }
    }

    pub fn note(&mut self, app: &str, before: &Attributes, after: &Attributes) {
        if before != after {
            self.count(app, before, -1);
            self.count(app, after, 1);
        }
    }

    fn count(&mut self, app: &str, attributes: &Attributes, change: i64) {
        for (name, value) in attributes.values() {
            let name = [app, "/", &name].concat();
            for kind in AttributeType::all_in(&value) {
                add(
                    &mut self.of_type,
                    &[&name, ".", kind.into()].concat(),
                    change,
                );
            }
            add(&mut self.of_name, &name, change);
        }
    }

    /// Stores the changes. They are in order, so two nodes lock their rows alike.
    pub fn store(mut self, connection: &dyn Connection) -> Result<()> {
        self.of_type.retain(|_, change| *change != 0);
        self.of_name.retain(|_, change| *change != 0);

        let changes: Vec<_> = self
            .of_type
            .iter()
            .map(|(name, change)| values![name, *change])
            .collect();
        let sql = "INSERT INTO attribute_names (typed_name, holders) VALUES (?1, ?2)
                   ON CONFLICT (typed_name)
                   DO UPDATE SET holders = attribute_names.holders + excluded.holders";
        connection.execute_each(sql, &changes)?;
        let sql = "DELETE FROM attribute_names WHERE typed_name = ?1 AND holders <= 0";
        connection.execute_each(sql, &lowered(&self.of_type))?;

        let changes: Vec<_> = self
            .of_name
            .iter()
            .map(|(name, change)| match self.holder {
                Holder::User => values![name, *change, 0],
                Holder::Device => values![name, 0, *change],
            })
            .collect();
        let sql = "INSERT INTO attribute_holders (name, users, subscriptions) VALUES (?1, ?2, ?3)
                   ON CONFLICT (name) DO UPDATE
                   SET users = attribute_holders.users + excluded.users,
                       subscriptions = attribute_holders.subscriptions + excluded.subscriptions";
        connection.execute_each(sql, &changes)?;
        let sql = "DELETE FROM attribute_holders
                   WHERE name = ?1 AND users <= 0 AND subscriptions <= 0";
        connection.execute_each(sql, &lowered(&self.of_name))
    }
}

/// Returns the names whose count has gone down, and so may have reached zero.
fn lowered(changes: &BTreeMap<String, i64>) -> Vec<[Value<'_>; 1]> {
    let lowered = changes.iter().filter(|(_, change)| **change < 0);
    lowered.map(|(name, _)| values![name]).collect()
}
