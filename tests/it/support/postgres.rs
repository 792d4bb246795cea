//! Real PostgreSQL servers and PgBouncers on loopback. The store's own tests use this file too.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tokio_postgres::{Client, NoTls, SimpleQueryMessage};

use super::port::ReservedPort;

/// Which of the two installed versions a server is.
#[derive(Clone, Copy)]
pub enum Version {
    Oldest,
    Newest,
}

impl Version {
    /// Reads one of the variables that `scripts/test` sets for this version.
    fn variable(self, name: &str) -> Option<String> {
        let prefix = match self {
            Self::Oldest => "FANFARE_TEST_POSTGRES",
            Self::Newest => "FANFARE_TEST_NEWEST_POSTGRES",
        };
        std::env::var(format!("{prefix}_{name}")).ok()
    }
}

/// A server that one of `scripts/` runs. Dropping it kills it.
pub struct Server {
    pub port: u16,
    command: Command,
    process: Option<Child>,
    folder: tempfile::TempDir,
    _reserved: ReservedPort,
}

impl Server {
    fn new(script: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let reserved = ReservedPort::any();
        let port = reserved.number;
        let scripts = Path::new(env!("CARGO_MANIFEST_DIR")).join("scripts");
        let mut command = Command::new(scripts.join(script));
        command.arg(folder.path()).arg(port.to_string());
        command.stderr(Stdio::null());
        Self {
            port,
            command,
            process: None,
            folder,
            _reserved: reserved,
        }
    }

    /// Makes a PostgreSQL that has not been started yet. Each setting is `name=value`.
    pub fn postgres(version: Version, settings: &[&str]) -> Self {
        let mut server = Self::new("run-postgres");
        let programs = version.variable("BIN");
        let programs = programs.expect("run `source scripts/tools.sh; need_postgres` first");
        server.command.env("POSTGRES_BIN", programs).args(settings);
        server
    }

    /// Makes a standby of a running server of the newest version.
    pub fn standby_of(primary: &Self) -> Self {
        let mut standby = Self::postgres(Version::Newest, &[]);
        let port = primary.port.to_string();
        standby.command.env("PRIMARY_PORT", port);
        standby
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Starts it, or starts it again, and waits until it listens.
    pub async fn start(&mut self) {
        self.process = Some(self.command.spawn().unwrap());
        let has_connected = async || {
            let connecting = tokio::net::TcpStream::connect(("127.0.0.1", self.port));
            connecting.await.ok()
        };
        patiently(has_connected).await;
    }

    /// Stops it as a crash would.
    pub fn crash(&mut self) {
        if let Some(mut process) = self.process.take() {
            let mut kill = Command::new("kill");
            kill.args(["-QUIT", &process.id().to_string()]);
            kill.status().unwrap();
            process.wait().unwrap();
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.crash();
    }
}

async fn patiently<T>(attempt: impl AsyncFn() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(done) = attempt().await {
            return done;
        }
        let has_time = began.elapsed() < Duration::from_secs(60);
        assert!(has_time, "PostgreSQL or PgBouncer did not start");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

/// Runs statements as the superuser, and returns the first column of the rows that they find.
pub async fn administer(port: u16, database: &str, sql: &str) -> Vec<String> {
    let url = format!("postgres://postgres@127.0.0.1:{port}/{database}");
    let connect = async || -> Option<Client> {
        let (client, connection) = tokio_postgres::connect(&url, NoTls).await.ok()?;
        tokio::spawn(connection);
        Some(client)
    };
    let answers = patiently(connect).await.simple_query(sql).await.unwrap();
    let first_column = |answer| match answer {
        SimpleQueryMessage::Row(row) => row.get(0).map(str::to_owned),
        _ => None,
    };
    answers.into_iter().filter_map(first_column).collect()
}

/// An empty database, in which the user `app` owns the schema `fanfare` and nothing else.
pub struct Database {
    pub url: String,
    pub name: String,
    /// This is the port of the server itself, not of a pooler.
    pub port: u16,
    /// These are the servers that were started for it alone.
    pub servers: Vec<Server>,
}

impl Database {
    /// Makes it on the server that `scripts/test` shares, or else on one of its own.
    pub async fn new(version: Version) -> Self {
        match version.variable("PORT") {
            Some(port) => Self::at(port.parse().unwrap(), Vec::new()).await,
            None => Self::on(Server::postgres(version, &[])).await,
        }
    }

    /// Starts the server, and makes it there.
    pub async fn on(mut server: Server) -> Self {
        server.start().await;
        Self::at(server.port, vec![server]).await
    }

    async fn at(port: u16, servers: Vec<Server>) -> Self {
        let name = format!("test_{}", uuid::Uuid::new_v4().simple());
        let create = format!("CREATE DATABASE {name} STRATEGY FILE_COPY");
        administer(port, "postgres", &create).await;
        administer(port, &name, "CREATE SCHEMA fanfare AUTHORIZATION app").await;
        Self {
            url: format!("postgres://app@127.0.0.1:{port}/{name}"),
            name,
            port,
            servers,
        }
    }

    /// Makes one that is reached through PgBouncer, in transaction mode.
    #[allow(dead_code, reason = "only the store's own tests use it")]
    pub async fn behind_pooler(version: Version) -> Self {
        let mut database = Self::new(version).await;
        let pooler_port = match version.variable("POOLER_PORT") {
            Some(port) => port,
            None => {
                let mut pooler = Server::new("run-pgbouncer");
                pooler.command.arg(database.port.to_string());
                pooler.start().await;
                let port = pooler.port.to_string();
                database.servers.push(pooler);
                port
            }
        };
        database.url = format!("postgres://app@127.0.0.1:{pooler_port}/{}", database.name);
        database
    }

    pub async fn run(&self, sql: &str) -> Vec<String> {
        let in_schema = format!("SET search_path = fanfare; {sql}");
        administer(self.port, &self.name, &in_schema).await
    }
}

impl Drop for Database {
    /// Frees its room on the shared server, which is in memory.
    fn drop(&mut self) {
        if self.servers.is_empty() {
            let server = format!("postgres://postgres@127.0.0.1:{}/postgres", self.port);
            let programs = Version::Oldest.variable("BIN").unwrap_or_default();
            let mut psql = Command::new(Path::new(&programs).join("psql"));
            let drop = format!("DROP DATABASE {} WITH (FORCE)", self.name);
            psql.args([&server, "--quiet", "--command", &drop]);
            psql.status().ok();
        }
    }
}
