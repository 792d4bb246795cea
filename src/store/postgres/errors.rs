//! What PostgreSQL's errors mean, and what cures them.

use std::error::Error as _;

use tokio_postgres::Error;
use tokio_postgres::error::{Severity, SqlState};

use crate::store::error::StoreError;

/// Returns one line. It leaves out the server's details, since they may quote a row.
pub fn describe(error: &Error) -> String {
    if let Some(refusal) = error.as_db_error() {
        return format!("{} ({})", refusal.message(), refusal.code().code());
    }
    match error.source() {
        Some(cause) => format!("{error}: {cause}"),
        None => error.to_string(),
    }
}

fn of_postgres(error: &StoreError) -> Option<&Error> {
    match error {
        StoreError::Postgres(error) => Some(error),
        _ => None,
    }
}

pub fn is_deadlock(error: &StoreError) -> bool {
    of_postgres(error).and_then(Error::code) == Some(&SqlState::T_R_DEADLOCK_DETECTED)
}

/// Whether the connection is of no more use. That includes one to a primary that was demoted.
pub fn is_connection_lost(error: &StoreError) -> bool {
    let Some(error) = of_postgres(error) else {
        return false;
    };
    let Some(refusal) = error.as_db_error() else {
        return true;
    };
    refusal.parsed_severity() != Some(Severity::Error)
        || *refusal.code() == SqlState::READ_ONLY_SQL_TRANSACTION
}

/// Adds the cure to an error that kept the store from being opened.
pub fn with_cure(error: StoreError) -> anyhow::Error {
    anyhow::anyhow!("{error}; {}", cure_for(&error))
}

fn cure_for(error: &StoreError) -> &'static str {
    let unreachable = "check the URL's host and port, and that the server is up";
    let Some(error) = of_postgres(error) else {
        return unreachable;
    };
    let cause = describe(error);
    match error.code().cloned() {
        Some(SqlState::INVALID_PASSWORD) => {
            "check the URL's user and password, and percent-encode % / ? # @ & in them"
        }
        Some(SqlState::INVALID_AUTHORIZATION_SPECIFICATION) => {
            "check the URL's user, and whether the server's pg_hba.conf asks for TLS or for \
             `sslcert`"
        }
        Some(SqlState::INVALID_CATALOG_NAME) => "create that database, or name another in the URL",
        Some(SqlState::INSUFFICIENT_PRIVILEGE) => {
            "as the database's owner, let this user connect, and give it its schema with: \
             CREATE SCHEMA fanfare AUTHORIZATION the_user"
        }
        Some(SqlState::TOO_MANY_CONNECTIONS) => {
            "lower `pool_max_conns` in the URL, or connect through a pooler"
        }
        Some(SqlState::DUPLICATE_TABLE) => {
            "the schema `fanfare` holds tables that are not Fanfare's; use another database"
        }
        Some(_) => "check the URL's user, password, database and options",
        // The driver tells these apart only by its words.
        None if cause.contains("does not support TLS") => {
            "turn TLS on at the server, or set `sslmode=disable` in the URL"
        }
        None if cause.contains("UnsupportedCertVersion") => {
            "the server's certificate is of X.509 version 1; issue it again with a subjectAltName, \
             which makes it version 3"
        }
        None if cause.contains("TLS") => {
            "set `sslrootcert` in the URL to the root that signed the server's certificate, and \
             use a host that the certificate names"
        }
        None if cause.contains("password missing") => "give the password in the URL",
        None if cause.contains("does not allow writes") => "name the primary, not a standby",
        None if cause.contains("channel binding") => {
            "take `channel_binding` out of the URL, or use TLS and a SCRAM password"
        }
        None => unreachable,
    }
}
