//! Tests against the real binary, its sandbox and a real `mongod`. They are one program, since linking takes long.

#![expect(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

/// Makes two tests of each named function, one for each store.
macro_rules! on_both_stores {
    ($($case:ident),+ $(,)?) => {
        mod sqlite {
            $(#[tokio::test] async fn $case() { super::$case(crate::support::World::on_sqlite().await).await })+
        }
        mod mongodb {
            $(#[tokio::test] async fn $case() { super::$case(crate::support::World::on_mongodb().await).await })+
        }
    };
}

mod answers;
mod apps;
mod audit;
mod bad_input;
mod breaker;
mod broadcasts;
mod categories;
mod cluster;
mod command_line;
mod connections;
mod control;
mod copy_store;
mod crashes;
mod credentials;
mod devices;
mod fairness;
mod formats;
mod history;
mod http;
mod keys;
mod memory;
mod messages;
mod outages;
mod overload;
mod platforms;
mod public;
mod receipts;
mod retry;
mod secrets;
mod segments;
mod startup;
mod stores;
mod structure;
mod subscriptions;
mod support;
mod templates;
mod transfer;
mod users;
mod variants;
mod warnings;
mod webhooks;
