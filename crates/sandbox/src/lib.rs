//! Confining a process, and the workspaces that it works in. The only crate with `unsafe`.

mod confined;
mod host;
mod jail;
mod keeper;
pub mod launcher;
mod level;
mod loopback;
mod placed;
mod stop;
mod survey;
pub mod trial;
pub mod workspace;

pub use confined::{Confined, Ending, Flow, LaunchError, Stream, Watcher};
pub use host::HostView;
pub use jail::{Access, Jail, Mount};
pub use keeper::{memory, start_in};
pub use level::Level;
pub use loopback::is_own_connection;
pub use placed::Places;
pub use stop::Stop;
