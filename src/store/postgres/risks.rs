//! Settings of the server under which Fanfare cannot keep its promises.

use crate::store::error::Result;
use crate::store::records::Risk;
use crate::store::sql::Connection;

/// Each is a condition, and the risk that there is if it holds.
const RISKS: [(&str, Risk); 3] = [
    (
        // Any user can count the standbys, though not see their details.
        "current_setting('synchronous_standby_names') = '' AND EXISTS (SELECT FROM pg_stat_replication)",
        Risk {
            detail: "its replication is asynchronous, so a failover can lose broadcasts that were \
                     accepted, and repeat messages",
            cure: "name a standby in `synchronous_standby_names`, unless none would ever be \
                   promoted",
        },
    ),
    (
        "current_setting('fsync') = 'off'",
        Risk {
            detail: "`fsync` is off, so a power cut can destroy it",
            cure: "set `fsync = on`",
        },
    ),
    (
        "current_setting('autovacuum') = 'off'",
        Risk {
            detail: "`autovacuum` is off, so its tables grow and slow down without bound",
            cure: "set `autovacuum = on`",
        },
    ),
];

pub fn find(connection: &dyn Connection) -> Result<Vec<Risk>> {
    let mut found = Vec::new();
    for (condition, risk) in RISKS {
        if connection.exists(&format!("SELECT 1 WHERE {condition}"), &[])? {
            found.push(risk);
        }
    }
    Ok(found)
}
