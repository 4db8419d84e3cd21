//! Drivers that touch files, and so may block.
//!
//! Each has a thread of its own, so that a dead mount under one holds up no other. All are started with the agent, as
//! there may be no thread to spare later. Each ends when the loop has.

pub mod config;
pub mod disk;
pub mod folder;
pub mod history;
pub mod power;
pub mod processes;
pub mod sheets;

use anyhow::Context;

pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> anyhow::Result<()> {
    let started = std::thread::Builder::new().name(format!("meris-{name}")).spawn(work);
    started.context("cannot start a thread; raise the unit's TasksMax= or the container's limit of processes")?;
    Ok(())
}
