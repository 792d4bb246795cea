//! The `fanfare` binary as a child process.

use std::process::{Child, Command, ExitStatus};

use tempfile::NamedTempFile;

use super::{Http, eventually};

/// Makes a command that runs `fanfare`. It inherits no environment, so no proxy, credential or
/// setting of the developer's reaches a test. `FANFARE_TEST_BINARY` names another build, to see
/// that a test fails without the change that it guards.
pub fn fanfare(arguments: &[&str]) -> Command {
    let mut command = Command::new(
        std::env::var("FANFARE_TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_fanfare").into()),
    );
    command.args(arguments).env_clear();
    command
}

/// Runs a command, and returns its exit code, standard output and standard error.
pub fn run(api: &Http, arguments: &[&str]) -> (i32, String, String) {
    let output = fanfare(arguments)
        .env("FANFARE_URL", &api.url)
        .env("FANFARE_API_KEY", &api.key)
        .output()
        .unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

pub struct Program {
    child: Child,
    output: NamedTempFile,
}

impl Program {
    pub fn start(mut command: Command) -> Self {
        let output = NamedTempFile::new().unwrap();
        let file = || std::fs::File::options().append(true).open(&output).unwrap();
        Self {
            child: command.stdout(file()).stderr(file()).spawn().unwrap(),
            output,
        }
    }

    pub fn id(&self) -> String {
        self.child.id().to_string()
    }

    /// A line of `/proc/PID/status`, such as `VmHWM`, in bytes.
    pub fn memory(&self, name: &str) -> usize {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let line = status
            .lines()
            .find_map(|line| line.strip_prefix(name))
            .unwrap();
        line.trim_matches(|letter: char| !letter.is_ascii_digit())
            .parse::<usize>()
            .unwrap()
            << 10
    }

    pub fn output(&self) -> String {
        std::fs::read_to_string(&self.output).unwrap()
    }

    /// Waits for `opening` to be printed, and returns what follows it up to a space or a quote.
    pub async fn word_after(&self, opening: &str) -> String {
        let word = async || {
            let output = self.output();
            assert!(!output.starts_with("fanfare: "), "{output}");
            Some(
                output
                    .split_once(opening)?
                    .1
                    .split_once([' ', '"', '\n'])?
                    .0
                    .to_owned(),
            )
        };
        eventually(opening, word).await
    }

    pub fn signal(&self, name: &str) {
        assert!(
            Command::new("kill")
                .args([&format!("-{name}"), &self.id()])
                .status()
                .unwrap()
                .success()
        );
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub async fn ended(&mut self) -> ExitStatus {
        eventually("the program's end", async || self.child.try_wait().unwrap()).await
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
        if std::thread::panicking() {
            let output = self.output();
            let logs = output.lines().filter(|line| !line.starts_with("export "));
            logs.rev()
                .take(15)
                .for_each(|line| eprintln!("  {}: {line:.400}", self.id()));
        }
    }
}
