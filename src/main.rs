//! Lends a machine's GPUs to the Meris service. `docs/architecture.md` is the map of this code.

mod agent;
mod cli;
mod clock;
mod config;
mod daemon;
mod ffi;
mod files;
mod host;
mod net;
mod observe;
mod process;
mod protocol;
mod sandbox;
mod settings;
mod sheets;
mod state;
mod store;
mod terminal;
#[cfg(test)]
mod testing;
mod text;

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn main() -> std::process::ExitCode {
    cli::main()
}

/// Runs what may wait for a disk or a resolver off the one thread that the sessions share.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(work).await.expect("blocking work is never cancelled")
}
