//! The index from an address's hash to its subscription. An import's entries are marked as
//! `recent`. SQLite keeps those in a tree of their own, and `sqlite/imports.rs` says why.

use super::connection::{Connection, chosen};
use super::values::values;
use crate::domain::{AddressHash, SubscriptionKey};
use crate::store::error::Result;

pub fn find(connection: &dyn Connection, hash: AddressHash) -> Result<Option<SubscriptionKey>> {
    let sql = "SELECT key FROM addresses WHERE recent IN (0, 1) AND hash = ?1";
    connection.row(sql, &values![hash.0.as_slice()], |row| row.get(0))
}

/// Claims addresses for subscriptions. Returns false for each address that is taken.
pub fn claim(
    connection: &dyn Connection,
    claims: &[(AddressHash, SubscriptionKey)],
    is_import: bool,
) -> Result<Vec<bool>> {
    let in_other_tree: Vec<_> = claims
        .iter()
        .map(|(hash, _)| values![!is_import, hash.0.as_slice()])
        .collect();
    let sql = "SELECT 1 FROM addresses WHERE recent = ?1 AND hash = ?2";
    let found = connection.row_of_each(sql, &in_other_tree, |_| Ok(()))?;
    let mut are_claimed: Vec<_> = found.iter().map(Option::is_none).collect();

    let entries: Vec<_> = chosen(claims, &are_claimed)
        .into_iter()
        .map(|(hash, key)| values![hash.0.as_slice(), *key, is_import])
        .collect();
    let sql =
        "INSERT INTO addresses (hash, key, recent) VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING";
    let are_inserted = connection.try_each(sql, &entries)?;
    let tried = are_claimed.iter_mut().filter(|is_free| **is_free);
    for (is_claimed, is_inserted) in tried.zip(are_inserted) {
        *is_claimed = is_inserted;
    }
    Ok(are_claimed)
}

pub fn remove(connection: &dyn Connection, hashes: &[AddressHash]) -> Result<()> {
    let hashes: Vec<_> = hashes
        .iter()
        .map(|hash| values![hash.0.as_slice()])
        .collect();
    let sql = "DELETE FROM addresses WHERE recent IN (0, 1) AND hash = ?1";
    connection.execute_each(sql, &hashes)
}

/// Removes the entry of a subscription whose address is damaged, unless it is for the address
/// `except`. This reads the whole index.
pub fn remove_by_key(
    connection: &dyn Connection,
    key: SubscriptionKey,
    except: &[u8],
) -> Result<bool> {
    let sql = "DELETE FROM addresses WHERE key = ?1 AND hash <> ?2";
    connection.execute(sql, &values![key, except])
}
