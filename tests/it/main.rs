//! Tests against the real binary, its sandbox and real databases. They are one program, since
//! linking takes long.

#![expect(
    clippy::unwrap_used,
    reason = "a helper that fails should fail its test"
)]

/// Makes a module with a test of each named function, in the world that `World::$world` makes.
macro_rules! on_store {
    ($module:ident, $world:ident: $($case:ident),+) => {
        mod $module {
            $(#[tokio::test] async fn $case() { super::$case(crate::support::World::$world().await).await })+
        }
    };
}

/// Makes a test of each named function for each kind of store.
macro_rules! on_every_store {
    ($($case:ident),+ $(,)?) => {
        on_store!(sqlite, on_sqlite: $($case),+);
        on_shared_stores!($($case),+);
    };
}

/// Does the same for the stores that several nodes can share.
macro_rules! on_shared_stores {
    ($($case:ident),+ $(,)?) => {
        on_store!(on_postgres, on_postgres: $($case),+);
        on_store!(mongodb, on_mongodb: $($case),+);
    };
}

mod answers;
mod apps;
mod attribute_types;
mod audit;
mod bad_input;
mod breaker;
mod broadcasts;
mod bulk;
mod categories;
mod ceiling;
mod cli_everyday;
mod cluster;
mod command_line;
mod connections;
mod control;
mod copy_store;
mod crashes;
mod credentials;
mod damage;
mod devices;
mod fairness;
mod families;
mod figures;
mod formats;
mod hand_over;
mod history;
mod http;
mod installations;
mod keys;
mod live_activities;
mod memory;
mod messages;
mod narrowing;
mod outages;
mod overload;
mod parent_categories;
mod platforms;
mod postgres;
mod public;
mod receipts;
mod references;
mod reload;
mod retry;
mod safe_defaults;
mod secrets;
mod segments;
mod startup;
mod stored_templates;
mod stores;
mod structure;
mod subscriptions;
mod supervision;
mod support;
mod templates;
mod transfer;
mod users;
mod variants;
mod waiting;
mod warnings;
#[cfg(feature = "reference")]
mod web_push_crate;
mod webhooks;

#[cfg(not(feature = "reference"))]
#[test]
#[ignore = "the comparison with the `web-push` crate needs `--features reference`, which scripts/test gives"]
fn web_push_crate() {
    panic!("build the tests with `--features reference`");
}
