//! A jail's sockets. It reaches its ports, the servers that it has started itself, and nothing else.
//!
//! Each socket is made here and kept until it is in use, because a container may forbid taking another's descriptor.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{fs, io};

use rustix::fs::{OFlags, fstat};
use rustix::io::Errno;
use rustix::net::{
    AddressFamily, SocketAddrUnix, SocketFlags, SocketType, connect, getsockname, listen, socket_with,
};

use super::warden::{Call, Verdict};
use crate::launcher::sys;
use crate::loopback::listeners_on;

#[derive(Default)]
pub(super) struct Sockets(Mutex<Known>);

/// By inode.
#[derive(Default)]
struct Known {
    /// Our copy, and the jail's.
    unused: BTreeMap<u64, (Arc<OwnedFd>, PathBuf)>,
    listening: BTreeSet<u64>,
}

fn inode(descriptor: &Path) -> io::Result<u64> {
    Ok(fs::metadata(descriptor).map_err(|_| Errno::BADF)?.ino())
}

impl Sockets {
    fn known(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn create(&self, call: &Call) -> io::Result<Verdict> {
        let [family, flags, protocol, ..] = call.args.map(|number| number as i32);
        let kind = flags & 0xf;
        match (family, kind, protocol) {
            // For the list of interfaces. Without capabilities it changes nothing.
            (libc::AF_NETLINK, _, libc::NETLINK_ROUTE) => return Ok(Verdict::PassedOn),
            (libc::AF_UNIX, libc::SOCK_STREAM | libc::SOCK_SEQPACKET, 0) => {}
            (libc::AF_INET | libc::AF_INET6, libc::SOCK_STREAM, 0 | libc::IPPROTO_TCP) => {}
            _ => return Err(Errno::ACCESS.into()),
        }
        let mut known = self.known();
        // Our copy of one that has been closed would keep its port taken.
        known.unused.retain(|ours, (_, theirs)| inode(theirs).is_ok_and(|theirs| theirs == *ours));
        let options =
            SocketFlags::from_bits_retain((flags & libc::SOCK_NONBLOCK) as u32) | SocketFlags::CLOEXEC;
        let socket = socket_with(
            AddressFamily::from_raw(family as _),
            SocketType::from_raw(kind as _),
            options,
            None,
        )?;
        if family != libc::AF_UNIX {
            sys::keep_to_loopback(&socket)?;
        }
        // The thread may end before the socket is used.
        let status = fs::read(format!("/proc/{}/status", call.thread))?;
        let status = String::from_utf8_lossy(&status);
        let process = status.lines().find_map(|line| line.strip_prefix("Tgid:")).unwrap_or_default().trim();
        let ours = fstat(&socket)?.st_ino;
        let number = sys::answer_with(call.calls, call.id, &socket, flags & libc::SOCK_CLOEXEC != 0)?;
        known.unused.insert(ours, (socket.into(), format!("/proc/{process}/fd/{number}").into()));
        Ok(Verdict::Answered)
    }

    pub(super) fn listen(&self, call: &Call) -> io::Result<Verdict> {
        let (ours, mut known) = (inode(&call.descriptor(call.args[0]))?, self.known());
        if known.listening.contains(&ours) {
            return Ok(Verdict::Done);
        }
        let (socket, _) = known.unused.get(&ours).ok_or(Errno::INVAL)?;
        // A program outside might take it for the server that it knows by that name.
        if SocketAddrUnix::try_from(getsockname(socket)?).is_ok_and(|address| address.path().is_none()) {
            return Err(Errno::ACCESS.into());
        }
        listen(socket, call.args[1] as i32)?;
        known.unused.remove(&ours);
        known.listening.insert(ours);
        Ok(Verdict::Done)
    }

    pub(super) fn connect(&self, call: &Call) -> io::Result<Verdict> {
        let [number, address, length, ..] = call.args;
        let ours = inode(&call.descriptor(number))?;
        let socket = self.known().unused.get(&ours).ok_or(Errno::ISCONN)?.0.clone();
        let bytes = call.read(address, (length as u32).min(128) as usize)?;
        let (family, rest) = bytes.split_first_chunk().ok_or(Errno::INVAL)?;
        let result = match u16::from_ne_bytes(*family).into() {
            libc::AF_UNIX => {
                // An abstract name, which begins with a zero, is the whole machine's.
                let name = rest.split(|&byte| byte == 0).next().filter(|name| !name.is_empty());
                let name = OsStr::from_bytes(name.ok_or(Errno::CONNREFUSED)?);
                let path = Path::new(&format!("/proc/{}/cwd", call.thread)).join(name);
                let (_pin, path) = call.writable(&path, OFlags::empty())?;
                connect(&socket, &SocketAddrUnix::new(path)?)
            }
            family => connect(
                &socket,
                &self.route(call, internet_address(family, rest).ok_or(Errno::AFNOSUPPORT)?)?,
            ),
        };
        if matches!(result, Ok(()) | Err(Errno::INPROGRESS)) {
            self.known().unused.remove(&ours);
        }
        Ok(result.map(|()| Verdict::Done)?)
    }

    fn route(&self, call: &Call, wanted: SocketAddr) -> Result<SocketAddr, Errno> {
        let host = wanted.ip().to_canonical();
        if !host.is_loopback() && !host.is_unspecified() {
            return Err(Errno::NETUNREACH);
        }
        if let Some((_, real)) = call.placed.ports.iter().find(|(port, _)| *port == wanted.port()) {
            let is_served = [Ipv4Addr::LOCALHOST, Ipv4Addr::UNSPECIFIED].map(IpAddr::V4).contains(&host);
            return is_served.then(|| SocketAddr::new(wanted.ip(), *real)).ok_or(Errno::CONNREFUSED);
        }
        let listeners = listeners_on(wanted.port());
        let is_own = !listeners.is_empty() && listeners.iter().all(|it| self.known().listening.contains(it));
        is_own.then_some(wanted).ok_or(Errno::CONNREFUSED)
    }
}

/// From what follows the family in a `sockaddr`.
fn internet_address(family: i32, bytes: &[u8]) -> Option<SocketAddr> {
    let (port, rest) = bytes.split_first_chunk()?;
    let host: IpAddr = match family {
        libc::AF_INET => Ipv4Addr::from(*rest.first_chunk::<4>()?).into(),
        libc::AF_INET6 => Ipv6Addr::from(*rest.get(4..)?.first_chunk::<16>()?).into(),
        _ => return None,
    };
    Some(SocketAddr::new(host, u16::from_be_bytes(*port)))
}
