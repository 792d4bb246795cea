//! A real `mongod` on a free loopback port. The store's own tests use this file too.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

pub struct Mongod {
    pub host: String,
    pub process: Child,
    pub command: Command,
    _directory: tempfile::TempDir,
}

impl Mongod {
    pub async fn start(arguments: &[&str]) -> Self {
        let (directory, address) =
            (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
        let mut command = Command::new("mongod");
        command.args(["--bind_ip", "127.0.0.1", "--nounixsocket", "--wiredTigerCacheSizeGB", "0.25"]).args(arguments);
        command.args(["--port", &address.port().to_string(), "--dbpath"]).arg(directory.path()).stdout(Stdio::null());
        let process = command.spawn().expect("mongod must be on PATH; scripts/test installs it");
        let (mongod, began) =
            (Self { host: address.to_string(), process, command, _directory: directory }, Instant::now());
        while TcpStream::connect(address).is_err() {
            assert!(began.elapsed() < Duration::from_secs(60), "{:?} did not start", mongod.command);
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

impl Drop for Mongod {
    fn drop(&mut self) {
        self.kill();
    }
}
