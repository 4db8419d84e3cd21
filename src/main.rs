//! Lends a machine's GPUs to the Meris service. `docs/architecture.md` is the map of this code.

mod agent;
mod cli;
mod clock;
mod config;
mod ffi;
mod host;
mod observe;
mod pairing;
mod protocol;
mod report;
mod sampler;
mod sandbox;
mod state;
#[cfg(test)]
mod testing;
mod text;
mod transport;

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn main() -> std::process::ExitCode {
    cli::main()
}

/// Runs what may wait for a disk or a resolver off the one thread that the sessions share.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(work).await.expect("blocking work is never cancelled")
}
