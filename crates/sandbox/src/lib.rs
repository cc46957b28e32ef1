//! Confining a process, and the workspaces that it works in. The only crate with `unsafe`.

mod confined;
mod host;
mod jail;
mod keeper;
pub mod launcher;
mod stop;
mod survey;
pub mod workspace;

pub use confined::{Confined, Ending, Flow, LaunchError, Stream, Watcher};
pub use host::HostView;
pub use jail::{Access, Jail, Mount};
pub use keeper::{memory, start_in};
pub use stop::Stop;
