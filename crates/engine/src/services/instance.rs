//! One running copy of a service, with ports and a directory of its own.

use std::collections::BTreeMap;
use std::fs::Permissions;
use std::io::Read;
use std::net::{Ipv4Addr, TcpListener, TcpStream, UdpSocket};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;
use wavelock_core::service::Service;

use crate::text::tail;

const KEEPER: &str = include_str!("keeper.sh");
const POLL: Duration = Duration::from_millis(40);
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);
/// How far a claim lies from its port, which the service may want for UDP too.
const CLAIM_OFFSET: u16 = 10_000;
const MAX_OUTPUT_BYTES: usize = 4000;

pub(super) struct Instance {
    keeper: Child,
    dir: TempDir,
    ports: Vec<(u16, UdpSocket)>,
}

impl Instance {
    /// Returns once it is ready.
    pub(super) fn start(
        service: &Service,
        env: &BTreeMap<String, String>,
        is_over: &dyn Fn() -> bool,
    ) -> Result<Self> {
        // Not in our cache, because the path of a server's socket must be short.
        let private = Permissions::from_mode(0o700);
        let dir = tempfile::Builder::new().prefix("wave-").permissions(private.clone()).tempdir()?;
        let [data, files] = ["data", "files"].map(|name| dir.path().join(name));
        [&data, &files].into_iter().try_for_each(fs_err::create_dir)?;
        for (path, text) in &service.files {
            let file = files.join(path);
            file.parent().map(fs_err::create_dir_all).transpose()?;
            fs_err::write(&file, text)?;
            // A container that mounts the file may read it as another user.
            fs_err::set_permissions(&file, Permissions::from_mode(0o755))?;
        }
        let ports = service.ports.iter().map(|_| reserve_port()).collect::<Result<Vec<_>>>()?;
        let id = format!("wave-{:016x}", fastrand::u64(..));
        let outside = |program: &str| {
            let mut command = Command::new(program);
            command.env_clear().envs(env).env("WAVE_SERVICE_ID", &id).env("WAVE_SERVICE_DIR", &data);
            for (inner, (port, _)) in service.ports.iter().zip(&ports).rev() {
                command.env(format!("WAVE_SERVICE_PORT_{inner}"), port.to_string());
                command.env("WAVE_SERVICE_PORT", port.to_string());
            }
            command.current_dir(&files).process_group(0);
            command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
            command
        };
        let mut probe = service.ready.as_ref().map(|code| {
            let mut probe = outside("sh");
            probe.args(["-ec", code]);
            probe
        });
        // Open from here on, since the keeper removes the directory.
        let mut output = std::fs::File::create_new(dir.path().join("output"))?;
        let keeper = outside("sh")
            .args(["-c", KEEPER, "wave-service", &service.start, service.stop.as_deref().unwrap_or(":")])
            .arg(dir.path())
            .stdin(Stdio::piped())
            .spawn()?;
        let instance = Self { keeper, dir, ports };
        let started = Instant::now();
        loop {
            let failure = match instance.awaited(service, probe.as_mut()) {
                Ok(None) => return Ok(instance),
                Ok(Some(awaited)) if started.elapsed() > service.timeout => {
                    Some(format!("after {:?}, {awaited}", service.timeout))
                }
                Ok(Some(_)) => None,
                Err(error) => Some(error.to_string()),
            };
            ensure!(!is_over(), "stopped");
            if let Some(failure) = failure {
                // Its last words have reached the file only once the keeper has ended.
                drop(instance);
                let mut said = Vec::new();
                output.read_to_end(&mut said)?;
                let said = tail(&String::from_utf8_lossy(&said), MAX_OUTPUT_BYTES);
                return Err(anyhow!("{}", format!("{failure}\n{said}").trim_end()));
            }
            std::thread::sleep(POLL);
        }
    }

    pub(super) fn ports(&self) -> Vec<u16> {
        self.ports.iter().map(|(port, _)| *port).collect()
    }

    /// What keeps it from being ready, if anything.
    fn awaited(&self, service: &Service, probe: Option<&mut Command>) -> Result<Option<String>> {
        match (self.read("status").trim(), &service.stop) {
            ("", None) | ("0", Some(_)) => {}
            ("", Some(_)) => {
                return Ok(Some("`start` has not returned, as it must if there is a `stop`".into()));
            }
            ("0", None) => bail!("`start` returned; keep the server in the foreground, or add `stop`"),
            (code, _) => bail!("`start` exited with code {code}"),
        }
        for (inner, port) in service.ports.iter().zip(self.ports()) {
            if TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_err() {
                return Ok(Some(format!("nothing listens on 127.0.0.1 at $WAVE_SERVICE_PORT_{inner}")));
            }
        }
        let Some(probe) = probe else { return Ok(None) };
        let said = std::fs::File::create(self.dir.path().join("ready"))?;
        let (mut probe, started) = (probe.stdout(said.try_clone()?).stderr(said).spawn()?, Instant::now());
        while probe.try_wait()?.is_none() {
            if started.elapsed() > PROBE_TIMEOUT {
                kill_process_group(Pid::from_child(&probe), Signal::KILL).ok();
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        let is_ready = probe.wait()?.success();
        Ok((!is_ready)
            .then(|| format!("`ready` still fails: {}", tail(&self.read("ready"), MAX_OUTPUT_BYTES))))
    }

    fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&std::fs::read(self.dir.path().join(name)).unwrap_or_default()).into()
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        // Waiting closes its stdin first.
        self.keeper.wait().ok();
    }
}

/// The range lies below the ports that the kernel hands out, and a UDP socket keeps other runs off the number.
fn reserve_port() -> Result<(u16, UdpSocket)> {
    let reserve = |port: u16| {
        let claim = UdpSocket::bind((Ipv4Addr::LOCALHOST, port - CLAIM_OFFSET)).ok()?;
        TcpListener::bind((Ipv4Addr::LOCALHOST, port)).ok().map(|_| (port, claim))
    };
    (0..1000).find_map(|_| reserve(fastrand::u16(20_000..30_000))).context("no port is free")
}
