//! A real `mongod` on a free loopback port. The store's own tests use this file too.

use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use super::port::ReservedPort;

pub struct Mongod {
    pub host: String,
    pub process: Child,
    pub command: Command,
    _directory: tempfile::TempDir,
    _port: ReservedPort,
}

impl Mongod {
    pub async fn start(arguments: &[&str]) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let port = ReservedPort::any();
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port.number));
        let mut command = Command::new("mongod");
        command
            .args([
                "--bind_ip",
                "127.0.0.1",
                "--nounixsocket",
                "--wiredTigerCacheSizeGB",
                "0.25",
                "--setParameter=diagnosticDataCollectionEnabled=false",
            ])
            .args(arguments);
        command
            .args(["--port", &address.port().to_string(), "--dbpath"])
            .arg(directory.path())
            .stdout(Stdio::null());
        let process = command
            .spawn()
            .expect("mongod must be on PATH; scripts/test installs it");
        let mongod = Self {
            host: address.to_string(),
            process,
            command,
            _directory: directory,
            _port: port,
        };
        let began = Instant::now();
        while TcpStream::connect(address).is_err() {
            assert!(
                began.elapsed() < Duration::from_secs(60),
                "{:?} did not start",
                mongod.command
            );
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        mongod
    }

    pub fn url(&self) -> String {
        format!("mongodb://{}/fanfare", self.host)
    }

    pub fn kill(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}

/// The URL of an empty database. It is on the server that `scripts/test` shares, or else on the one
/// that is returned.
pub async fn empty_database() -> (String, Option<Mongod>) {
    match std::env::var("FANFARE_TEST_MONGOD") {
        Ok(host) => (
            format!("mongodb://{host}/test_{}", uuid::Uuid::new_v4().simple()),
            None,
        ),
        Err(_) => {
            let mongod = Mongod::start(&[]).await;
            (mongod.url(), Some(mongod))
        }
    }
}

impl Drop for Mongod {
    fn drop(&mut self) {
        self.kill();
    }
}
