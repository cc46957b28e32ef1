//! A jail for a system without mounts. Nothing can be shown at another path there, so what the jail would mount
//! stays where it is, what it would make goes into a directory of its own, and the process is told where.

mod places;
mod stage;

use std::io;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use self::places::Places;
pub(crate) use self::stage::Stage;
use crate::{Access, Jail, Level, Mount};

/// Starts the launcher of one such jail. Its stdin is the lifeline, on which it reads a [`Placed`].
pub(crate) const ARGUMENT: &str = "__confine";

/// Files that a jail would have its own of, and that hold no secret on the machine.
const PUBLIC: [&str; 3] = ["/etc/passwd", "/etc/group", "/etc/hosts"];

/// Settings for the whole machine, and where in `HOME` their tool looks too.
const SETTINGS: [(&str, &str); 5] = [
    ("/.cargo/config.toml", ".cargo/config.toml"),
    ("/.yarnrc.yml", ".yarnrc.yml"),
    ("/.yarnrc", ".yarnrc"),
    ("/etc/pip.conf", ".config/pip/pip.conf"),
    ("/etc/uv/uv.toml", ".config/uv/uv.toml"),
];

/// A process and all that it may touch. Every path is real and canonical, and stands for what is below it too.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Placed {
    pub command: Vec<String>,
    pub cwd: PathBuf,
    pub env: Vec<(String, String)>,
    pub stdin: Vec<u8>,
    pub readable: Vec<PathBuf>,
    /// Unix sockets may be reached only in these.
    pub writable: Vec<PathBuf>,
    /// Read-only, inside what is writable.
    pub sealed: Vec<PathBuf>,
    /// Unreadable, inside what is readable.
    pub hidden: Vec<PathBuf>,
    pub devices: Vec<PathBuf>,
    /// Each port as the jail names it, and where the caller listens for it on 127.0.0.1.
    pub ports: Vec<(u16, u16)>,
    /// The launcher removes it once the jail is empty, because the caller may have been killed.
    pub stage: PathBuf,
    pub max_processes: Option<u64>,
    pub max_memory_mib: Option<u64>,
}

/// Lays out the jail's files, and opens its ports.
pub(crate) fn place(shared: &[Mount], jail: &Jail) -> io::Result<(Placed, Stage, Vec<TcpListener>)> {
    let listeners = listen(jail)?;
    let real_ports = listeners.iter().map(|listener| Ok(listener.local_addr()?.port()));
    let ports: Vec<_> = jail.ports.iter().copied().zip(real_ports.collect::<io::Result<Vec<_>>>()?).collect();
    let home = jail.env.iter().rfind(|(name, _)| name == "HOME").map_or("/", |(_, home)| home);
    let mounts: Vec<_> =
        shared.iter().chain(&jail.mounts).map(|mount| into_home(mount, home.as_ref())).collect();

    let renumbered = ports.first().copied().filter(|_| jail.level != Level::Reduced);
    let mut stage = Stage::new(&mounts, renumbered)?;
    stage.lay_out(home.as_ref())?;
    let places = &stage.places;
    let cwd = places.real(&jail.cwd).unwrap_or_else(|| jail.cwd.clone());
    let own = [
        ("TMPDIR", "/tmp"),
        // Git and cargo give up on settings that they can find but not read, as are those around the workspace.
        ("GIT_CONFIG_NOSYSTEM", "1"),
        ("GIT_ATTR_NOSYSTEM", "1"),
    ];
    let env = own.into_iter().chain(jail.env.iter().map(|(name, value)| (&**name, &**value)));
    let top = places.top_of(&jail.cwd).map(|top| ("__CARGO_TEST_ROOT".into(), top.display().to_string()));
    let mut placed = Placed {
        command: jail.command.iter().map(|word| places.reword(word)).collect(),
        env: env.map(|(name, value)| (name.into(), places.revalue(value))).chain(top).collect(),
        stdin: places.rewrite(&jail.stdin),
        readable: PUBLIC.iter().flat_map(std::fs::canonicalize).chain([places.stage.clone()]).collect(),
        stage: places.stage.clone(),
        cwd,
        ports,
        max_processes: jail.max_processes,
        max_memory_mib: jail.max_memory_mib,
        ..Placed::default()
    };
    for spot in &places.spots {
        let (list, path) = match &spot.mount {
            _ if spot.is_cover() => (&mut placed.hidden, &spot.place),
            Mount::Bind { source, access: Access::ReadOnly, .. } => (&mut placed.readable, source),
            Mount::Bind { source, access: Access::Writable, .. } => (&mut placed.writable, source),
            Mount::Bind { source, access: Access::Device, .. } => (&mut placed.devices, source),
            Mount::Private(_) => (&mut placed.writable, &spot.place),
            Mount::File { .. } | Mount::Link { .. } => continue,
        };
        list.push(path.clone());
    }
    let is_in_writable = |path: &&PathBuf| placed.writable.iter().any(|dir| path.starts_with(dir));
    placed.sealed = placed.readable.iter().filter(is_in_writable).cloned().collect();
    Ok((placed, stage, listeners))
}

/// The reduced sandbox leads a connection to any port. Elsewhere only the first can move, being named in full.
fn listen(jail: &Jail) -> io::Result<Vec<TcpListener>> {
    let open = |(index, &port): (usize, &u16)| {
        let can_move = index == 0 || jail.level == Level::Reduced;
        // macOS would let us listen beside a server on every address, and take its clients.
        let is_taken = !can_move && TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok();
        let bind = || TcpListener::bind((Ipv4Addr::LOCALHOST, if can_move { 0 } else { port }));
        if is_taken { Err(io::ErrorKind::AddrInUse.into()) } else { bind() }.map_err(|error| {
            let reason = format!("the {} sandbox needs port {port} of this machine: {error}", jail.level);
            io::Error::new(error.kind(), reason)
        })
    };
    jail.ports.iter().enumerate().map(open).collect()
}

fn into_home(mount: &Mount, home: &Path) -> Mount {
    match (mount, SETTINGS.iter().find(|(path, _)| mount.target() == Path::new(path))) {
        (Mount::File { content, .. }, Some((_, path))) => Mount::file(home.join(path), &**content),
        _ => mount.clone(),
    }
}
