//! Lends a machine's GPUs to the Meris service. `docs/architecture.md` is the map of this code.

mod cli;
mod config_loader;
mod daemon;
mod net;
mod observe;
mod os;
mod sandbox;
mod sheets;
mod state_folder;
mod ui;

fn main() -> std::process::ExitCode {
    cli::main()
}
