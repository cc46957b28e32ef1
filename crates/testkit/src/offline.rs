use std::process::Command;

use rustix::net::{AddressFamily, SendFlags, SocketType, send, socket};

const INSIDE: &str = "WAVELOCK_TEST_IS_OFFLINE";

/// Runs the calling test again in a process whose only network is its own loopback.
pub fn offline(test: impl FnOnce()) {
    if std::env::var_os(INSIDE).is_some() {
        raise_loopback();
        return test();
    }
    let mut again = Command::new("unshare");
    again.args(["--map-root-user", "--net"]).arg(std::env::current_exe().unwrap());
    again.args(["--exact", std::thread::current().name().unwrap()]).env(INSIDE, "1");
    crate::Outcome::from(again.output().unwrap()).exits(0).says("1 passed");
}

/// One netlink message: a header that asks for a change of link, then interface 1 with the flag `UP`.
fn raise_loopback() {
    let (length, new_link, request, index, up) = (32u32, 16u16, 1u16, 1u32, 1u32.to_ne_bytes());
    let header = [&length.to_ne_bytes()[..], &new_link.to_ne_bytes(), &request.to_ne_bytes(), &[0; 8]];
    let link = [&[0; 4][..], &index.to_ne_bytes(), &up, &up];
    let routing = socket(AddressFamily::NETLINK, SocketType::RAW, None).unwrap();
    send(&routing, &[header, link].concat().concat(), SendFlags::empty()).unwrap();
}
