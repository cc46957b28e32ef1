//! A real `temporal server start-dev` on loopback, which keeps its state in a file.

use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use tempfile::TempDir;

use crate::eventually;

pub struct Temporal {
    port: u16,
    dir: TempDir,
    server: Option<Child>,
}

fn program() -> PathBuf {
    let program = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/runners/temporal/bin/temporal");
    assert!(program.exists(), "Temporal is not installed: run scripts/install-tools");
    program
}

impl Temporal {
    pub fn start(port: u16) -> Self {
        let mut temporal = Self { port, dir: tempfile::tempdir().unwrap(), server: None };
        temporal.restart();
        temporal
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// Returns once it answers.
    pub fn restart(&mut self) {
        self.kill();
        let mut server = self.command();
        server.args(["server", "start-dev", "--headless", "--ip", "127.0.0.1", "--db-filename", "state.db"]);
        server.args(["--port", &self.port.to_string()]).stdout(Stdio::null()).stderr(Stdio::null());
        self.server = Some(server.spawn().unwrap());
        eventually("Temporal listens", || TcpStream::connect(self.address()).is_ok());
        eventually("Temporal answers", || {
            let mut question = self.command();
            question.args([
                "operator",
                "namespace",
                "describe",
                "-n",
                "default",
                "--address",
                &self.address(),
            ]);
            question.output().unwrap().status.success()
        });
    }

    pub fn kill(&mut self) {
        if let Some(mut server) = self.server.take() {
            server.kill().ok();
            server.wait().ok();
        }
    }

    /// Whether anything that it has stored holds this text, plainly or in Base64.
    pub fn has_seen(&self, text: &str) -> bool {
        let encoded =
            |start: usize| BASE64_STANDARD.encode(&text.as_bytes()[start..][..(text.len() - start) / 3 * 3]);
        let forms = [text.into(), encoded(0), encoded(1), encoded(2)];
        let files =
            std::fs::read_dir(self.dir.path()).unwrap().flatten().flat_map(|file| std::fs::read(file.path()));
        files
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
            .any(|stored| forms.iter().any(|form| stored.contains(form)))
    }

    fn command(&self) -> Command {
        let mut command = Command::new(program());
        command.current_dir(self.dir.path()).env_clear().env("HOME", self.dir.path()).stdin(Stdio::null());
        command
    }
}

impl Drop for Temporal {
    fn drop(&mut self) {
        self.kill();
    }
}
