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
mod power;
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
