//! The index from an address's hash to its subscription. Hashes are random, so in one large tree
//! every row of an import would rewrite a page of its own. They go to a small tree first, and move
//! on one narrow slice of hashes at a time.

use rusqlite::{Connection, params};

use super::rows::{execute, rows};
use crate::domain::{AddressHash, SubscriptionKey};
use crate::store::error::Result;

/// The range of hashes is cut into this many slices. The small tree then holds the addresses of
/// about half that many writes.
const SLICES: u8 = 32;

pub fn find(connection: &Connection, hash: AddressHash) -> Result<Option<SubscriptionKey>> {
    let sql = "SELECT key FROM addresses WHERE recent IN (0, 1) AND hash = ?1";
    Ok(rows(connection, sql, [hash.0], |row| {
        Ok(SubscriptionKey(row.get(0)?))
    })?
    .pop())
}

/// Claims an address for a subscription. Returns false if either tree already has it.
pub fn claim(
    connection: &Connection,
    hash: AddressHash,
    key: SubscriptionKey,
    in_bulk: bool,
) -> Result<bool> {
    let in_other = connection
        .prepare_cached("SELECT 1 FROM addresses WHERE recent = ?1 AND hash = ?2")?
        .exists(params![!in_bulk, hash.0])?;
    let sql = "INSERT OR IGNORE INTO addresses VALUES (?1, ?2, ?3)";
    Ok(!in_other && execute(connection, sql, params![in_bulk, hash.0, key.0])?)
}

pub fn remove(connection: &Connection, hash: AddressHash) -> Result<bool> {
    execute(
        connection,
        "DELETE FROM addresses WHERE recent IN (0, 1) AND hash = ?1",
        [hash.0],
    )
}

/// Removes the entry of a subscription whose address is damaged. This reads the whole index.
pub fn remove_by_key(connection: &Connection, key: SubscriptionKey) -> Result<bool> {
    execute(connection, "DELETE FROM addresses WHERE key = ?1", [key.0])
}

/// Moves one slice to the large tree. Successive turns go round all of them.
pub fn settle(connection: &Connection, turn: u8) -> Result<bool> {
    let width = u8::MAX / SLICES + 1;
    let mut first = [0; 16];
    let mut last = [u8::MAX; 16];
    first[0] = turn % SLICES * width;
    last[0] = first[0] + (width - 1);
    execute(
        connection,
        "UPDATE addresses SET recent = 0 WHERE recent = 1 AND hash BETWEEN ?1 AND ?2",
        [first, last],
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::Channel;

    #[test]
    fn an_address_is_found_throughout_a_round_that_empties_the_small_tree() {
        let mut connection = Connection::open_in_memory().unwrap();
        crate::store::sqlite::migrate::migrate(&mut connection).unwrap();
        let mut hashes = vec![AddressHash([0; 16]), AddressHash([u8::MAX; 16])];
        hashes.extend(
            (0..300).map(|number| AddressHash::new("app", Channel::Fcm, &number.to_string())),
        );
        let keyed = || hashes.iter().copied().zip((0..).map(SubscriptionKey));
        assert!(keyed().all(|(hash, key)| claim(&connection, hash, key, true).unwrap()));
        for turn in 200..200 + SLICES {
            settle(&connection, turn).unwrap();
            assert!(keyed().all(|(hash, key)| find(&connection, hash).unwrap() == Some(key)));
            assert!(
                keyed().all(|(hash, key)| !claim(&connection, hash, key, turn % 2 == 0).unwrap())
            );
        }
        assert!(
            !connection
                .prepare("SELECT 1 FROM addresses WHERE recent")
                .unwrap()
                .exists([])
                .unwrap()
        );
    }
}
