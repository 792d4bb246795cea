//! Keeps an import's writes small. The hashes of addresses are random, so in one large tree every
//! row of an import would rewrite a page of its own. They go to a small tree first, and move on one
//! narrow slice of hashes at a time.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU8, Ordering};

use rusqlite::Connection;

use crate::store::error::Result;

/// The range of hashes is cut into this many slices. The small tree then holds the addresses of
/// about half that many writes.
const SLICES: u8 = 32;

/// It starts anywhere, so that short runs do not always move the same slices.
static TURN: LazyLock<AtomicU8> = LazyLock::new(|| fastrand::u8(..).into());

pub fn prepare(connection: &Connection) -> Result<()> {
    // The size is in KiB. The import's next write needs most of these pages again.
    connection.pragma_update(None, "cache_size", -8000)?;
    settle(connection, TURN.fetch_add(1, Ordering::Relaxed))
}

/// Moves one slice to the large tree. Successive turns go round all of them.
fn settle(connection: &Connection, turn: u8) -> Result<()> {
    let width = u8::MAX / SLICES + 1;
    let mut first = [0; 16];
    let mut last = [u8::MAX; 16];
    first[0] = turn % SLICES * width;
    last[0] = first[0] + (width - 1);
    let sql = "UPDATE addresses SET recent = 0 WHERE recent = 1 AND hash BETWEEN ?1 AND ?2";
    connection.prepare_cached(sql)?.execute([first, last])?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::{AddressHash, Channel, SubscriptionKey};
    use crate::store::sql::addresses::{claim, find};
    use crate::store::sqlite::in_memory;

    #[test]
    fn an_address_is_found_throughout_a_round_that_empties_the_small_tree() {
        let connection = in_memory();
        let mut hashes = vec![AddressHash([0; 16]), AddressHash([u8::MAX; 16])];
        hashes.extend(
            (0..300).map(|number| AddressHash::new("app", Channel::Fcm, &number.to_string())),
        );
        let claims: Vec<_> = hashes.into_iter().zip((0..).map(SubscriptionKey)).collect();
        assert!(!claim(&connection, &claims, true).unwrap().contains(&false));
        for turn in 200..200 + SLICES {
            settle(&connection, turn).unwrap();
            for (hash, key) in &claims {
                assert_eq!(find(&connection, *hash).unwrap(), Some(*key));
            }
            let are_claimed = claim(&connection, &claims, turn % 2 == 0).unwrap();
            assert!(!are_claimed.contains(&true));
        }
        let recent = connection.prepare("SELECT 1 FROM addresses WHERE recent");
        assert!(!recent.unwrap().exists([]).unwrap());
    }
}
