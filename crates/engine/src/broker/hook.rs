//! The program that an agent CLI runs, inside the step, before each tool call.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

pub const ARGUMENT: &str = "__ask-permission";

/// Holds the broker's address in a step.
pub const ADDRESS_VARIABLE: &str = "WAVE_BROKER";

pub(super) const PATH: &str = "/wave/permission";

/// Any other code but 0 means that the engine could not be asked.
pub(crate) const REFUSED: u8 = 3;

/// Shorter than the time that the CLIs give a hook, after which they would run the tool.
const TIMEOUT: Duration = Duration::from_secs(20);

/// Passes stdin to the broker and its answer on, and returns the exit code.
pub fn ask(address: &str) -> io::Result<u8> {
    let mut call = Vec::new();
    io::stdin().read_to_end(&mut call)?;
    let mut stream = TcpStream::connect_timeout(&address.parse().map_err(io::Error::other)?, TIMEOUT)?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    stream.set_write_timeout(Some(TIMEOUT))?;
    stream.write_all(
        &[format!("POST {PATH} HTTP/1.0\r\ncontent-length: {}\r\n\r\n", call.len()).as_bytes(), &call]
            .concat(),
    )?;
    let answer = io::read_to_string(stream)?;
    match (answer.split(' ').nth(1), answer.split_once("\r\n\r\n")) {
        (Some("200"), Some((_, approval))) => io::stdout().write_all(approval.as_bytes()).map(|()| 0),
        (Some("403"), Some((_, reason))) => io::stderr().write_all(reason.as_bytes()).map(|()| REFUSED),
        _ => Err(io::ErrorKind::InvalidData.into()),
    }
}
