mod http;
mod mongod;
mod node;
mod phone;
mod port;
pub mod postgres;
mod program;
mod sandbox;

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

pub use http::{Http, Reply};
pub use mongod::{Mongod, empty_database};
pub use node::Node;
pub use phone::{PHONES, PUBLIC_SECRET, Phone, signed_token, user_token};
pub use program::{Program, fanfare, run};
pub use sandbox::Sandbox;

pub const KEY: &str = "test-key";
/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(90);

/// Settings by their variable's name, less `FANFARE_`. An empty value unsets one.
pub type Settings<'a> = &'a [(&'a str, &'a str)];

/// The sandbox times a call when it reads it. With this setting, few calls can pile up while it
/// stalls, so they do not make the next second look too busy.
pub const FEW_IN_FLIGHT: (&str, &str) = ("SEND__CONCURRENCY", "10");

/// The tests' short lease runs out if a node stalls for two seconds, and its calls are then
/// repeated. A test that counts calls and kills no node takes the product's own lease instead.
pub const DEFAULT_LEASE: (&str, &str) = ("LEASE", "");

/// A sandbox and a store, on which nodes come and go.
pub struct World {
    pub sandbox: Sandbox,
    pub store: String,
    pub mongods: Vec<Mongod>,
    pub postgres: Option<postgres::Database>,
    directory: tempfile::TempDir,
}

impl World {
    pub async fn on_sqlite() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let store = format!("sqlite://{}", directory.path().join("fanfare.db").display());
        Self {
            sandbox: Sandbox::start(directory.path()).await,
            store,
            mongods: Vec::new(),
            postgres: None,
            directory,
        }
    }

    pub async fn on_postgres() -> Self {
        Self::on_database(postgres::Database::new(postgres::Version::Oldest).await).await
    }

    pub async fn on_database(database: postgres::Database) -> Self {
        Self {
            store: database.url.clone(),
            postgres: Some(database),
            ..Self::on_sqlite().await
        }
    }

    pub async fn on_mongodb() -> Self {
        let ((store, mongod), world) = tokio::join!(mongod::empty_database(), Self::on_sqlite());
        Self {
            store,
            mongods: mongod.into_iter().collect(),
            ..world
        }
    }

    /// Makes a world with a `mongod` of its own, for a test that stops the server.
    pub async fn on_own_mongod() -> Self {
        let (mongod, world) = tokio::join!(Mongod::start(&[]), Self::on_sqlite());
        Self {
            store: mongod.url(),
            mongods: vec![mongod],
            ..world
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn serve(&self, settings: Settings) -> Command {
        let mut command = fanfare(&["serve"]);
        let of_sandbox = self.sandbox.about["settings"].as_object().unwrap();
        command.envs(
            of_sandbox
                .iter()
                .map(|(name, value)| (name, value.as_str().unwrap())),
        );
        let usual = [
            ("LISTEN", "127.0.0.1:0"),
            ("STORE", &self.store),
            ("API_KEY", KEY),
            ("FCM__RATE", "0"),
        ];
        for (name, value) in usual
            .iter()
            .chain(&[("FCM__RAMP", "0s"), ("LEASE", "3s")])
            .chain(settings)
        {
            match (format!("FANFARE_{name}"), *value) {
                (name, "") => command.env_remove(name),
                (name, value) => command.env(name, value),
            };
        }
        command
    }

    pub async fn node(&self, settings: Settings<'_>) -> Node {
        Self::launch(self.serve(settings)).await
    }

    pub async fn launch(command: Command) -> Node {
        let program = Program::start(command);
        Node {
            api: Http::new(&program.word_after("the console is at ").await, KEY),
            program,
        }
    }

    /// Writes to the store directly, with `commands` on MongoDB and with `sql` on the others.
    pub async fn write_to_store(&self, sql: &str, commands: Vec<mongodb::bson::Document>) {
        if let Some(path) = self.store.strip_prefix("sqlite://") {
            return rusqlite::Connection::open(path)
                .unwrap()
                .execute_batch(sql)
                .unwrap();
        }
        if let Some(database) = &self.postgres {
            database.run(sql).await;
            return;
        }
        let database = mongodb::Client::with_uri_str(&self.store)
            .await
            .unwrap()
            .default_database()
            .unwrap();
        for command in commands {
            database.run_command(command).await.unwrap();
        }
    }

    /// Starts a node that must fail to start, and returns what it printed.
    pub async fn refused_start(&self, settings: Settings<'_>) -> String {
        let mut program = Program::start(self.serve(settings));
        assert_eq!(
            program.ended().await.code(),
            Some(1),
            "{}",
            program.output()
        );
        program.output()
    }
}

pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = probe().await {
            return found;
        }
        assert!(began.elapsed() < PATIENCE, "waited in vain for {what}");
        // A long wait asks less often, which leaves the processors to other tests.
        let pause =
            (began.elapsed() / 8).clamp(Duration::from_millis(15), Duration::from_millis(120));
        tokio::time::sleep(pause).await;
    }
}

pub async fn sleep_ms(milliseconds: u64) {
    tokio::time::sleep(Duration::from_millis(milliseconds)).await;
}

pub fn now_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

pub fn rfc3339(milliseconds: i64) -> String {
    jiff::Timestamp::from_millisecond(milliseconds)
        .unwrap()
        .to_string()
}

/// Returns a `send_at` that no test waits for.
pub fn in_an_hour() -> String {
    rfc3339(now_ms() + 3_600_000)
}

pub fn id_of(resource: &Value) -> String {
    resource["id"].as_str().unwrap().to_owned()
}

/// `base` with the top-level members of `more`.
pub fn merged(mut base: Value, more: Value) -> Value {
    base.as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    base
}

pub fn ndjson(rows: impl IntoIterator<Item = Value>) -> String {
    rows.into_iter().map(|row| format!("{row}\n")).collect()
}

pub fn hello(audience: Value) -> Value {
    json!({"audience": audience, "notification": {"title": "Hello"}})
}

pub fn titled(title: &str, audience: Value) -> Value {
    json!({"audience": audience, "notification": {"title": title}})
}

/// An FCM token of a user, or of nobody.
pub fn device(token: &str, user: impl Into<Value>) -> Value {
    json!({"channel": "fcm", "token": token, "user": user.into()})
}

pub fn to_all() -> Value {
    hello(json!({"all": true}))
}

pub fn to_topic(topic: &str) -> Value {
    hello(json!({"topics": [topic]}))
}

/// Compares the members that `expected` has.
#[track_caller]
pub fn assert_has(actual: &Value, expected: Value) {
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(&actual[name], value, "`{name}` in {actual}");
    }
}
