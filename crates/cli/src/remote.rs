//! The flags that send a run to workers, and the connection to Temporal in a build that has one.

use std::time::Duration;

use wavelock_core::remote::Fleet;
#[cfg(feature = "remote")]
pub(crate) use wavelock_remote::connect;

#[derive(clap::Args)]
pub(crate) struct RemoteFlags {
    /// Run the attempts and checks on workers, through Temporal
    #[arg(long)]
    remote: bool,
    /// Only on workers of this platform, such as linux-x86_64
    #[arg(long, value_name = "OS-ARCH", requires = "remote")]
    platform: Option<String>,
    /// Give a worker up after this much silence
    #[arg(long, value_name = "SECONDS", requires = "remote", default_value_t = 60)]
    #[arg(value_parser = clap::value_parser!(u32).range(3..))]
    worker_timeout: u32,
}

impl RemoteFlags {
    pub(crate) fn fleet(&self) -> Option<Fleet> {
        let platform = self.platform.as_ref().map(|name| name.trim().to_lowercase());
        self.remote.then(|| Fleet { platform, patience: Duration::from_secs(self.worker_timeout.into()) })
    }
}

#[cfg(not(feature = "remote"))]
pub(crate) fn connect(
    _: &wavelock_engine::Host,
) -> anyhow::Result<std::sync::Arc<dyn wavelock_engine::remote::Courier>> {
    Err(wavelock_engine::refuse(
        "this build of Wavelock cannot use workers",
        "in its source, run `cargo install --locked --path crates/cli --features remote`",
    ))
}
