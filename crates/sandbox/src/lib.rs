//! Confining a process, and the workspaces that it works in. The only crate with `unsafe`.

mod confined;
mod host;
mod jail;
#[cfg(target_os = "linux")]
mod keeper;
#[cfg(target_os = "linux")]
pub mod launcher;
mod level;
mod lifeline;
#[cfg(target_os = "linux")]
mod loopback;
mod placed;
#[cfg(any(target_os = "macos", test))]
mod seatbelt;
mod stop;
mod survey;
pub mod trial;
pub mod workspace;

pub use confined::{Confined, Ending, Flow, LaunchError, Stream, Watcher};
pub use host::HostView;
pub use jail::{Access, Jail, Mount};
#[cfg(target_os = "linux")]
pub use keeper::{memory, start_in};
pub use level::Level;
#[cfg(target_os = "linux")]
pub use loopback::is_own_connection;
pub use placed::Places;
#[cfg(target_os = "macos")]
pub use seatbelt::{
    callers::is_own_connection,
    guard as launcher,
    lacking::{memory, start_in},
};
pub use stop::Stop;
