//! The half of the self-test that runs inside a jail. It prints what is wrong, and nothing if all is well.

use std::fs::{self, File};
use std::net::TcpStream;
use std::time::Duration;

/// It is followed by a file that may only be read, the address of one of the jail's ports, and another address.
pub const ARGUMENT: &str = "__try-walls";

pub(crate) fn run_if_asked() {
    if std::env::args_os().nth(1).is_none_or(|argument| argument != ARGUMENT) {
        return;
    }
    let [file, own, outside] = &std::env::args().skip(2).collect::<Vec<_>>()[..] else { return };
    let connects = |address: &str| {
        address
            .parse()
            .is_ok_and(|address| TcpStream::connect_timeout(&address, Duration::from_secs(10)).is_ok())
    };
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let capabilities = status.lines().find_map(|line| line.strip_prefix("CapEff:")).unwrap_or_default();
    let faults = [
        (
            fs::write(std::env::temp_dir().join(".wavelock-trial"), "").is_err(),
            "cannot write to its own temporary directory",
        ),
        (File::open(file).is_err(), "cannot read a file that it was given"),
        (File::options().append(true).open(file).is_ok(), "can write to a file outside its walls"),
        (!connects(own), "cannot reach its own port"),
        (connects(outside), "can reach a port outside its walls"),
        (capabilities.contains(|digit: char| digit.is_ascii_hexdigit() && digit != '0'), "has capabilities"),
    ];
    faults.iter().filter(|(is_found, _)| *is_found).for_each(|(_, fault)| println!("a step {fault}"));
    std::process::exit(0)
}
