//! Who runs the agent, and what a command learns from running it.

use super::sessions::plan::{Slot, Want};
use crate::protocol::close::Fatal;
use crate::state::State;
use crate::status::SessionState;
use crate::status::{BackendReport, GpuReport, Status};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// `run`. The other roles open no session, ask no lending rule, and spend no code of their own.
    Run,
    /// A command that holds the lock, as no agent runs. It opens the drivers only if its request needs them.
    Command,
    /// A command that only looks. It reads every GPU, and saves nothing.
    Survey,
}

/// The GPUs, each read once.
pub struct Survey {
    /// Its sessions are those that `run` would have. One that could be opened is `connecting`.
    pub status: Status,
    /// Without sessions or times.
    pub gpus: Vec<GpuReport>,
    pub backends: Vec<BackendReport>,
}

/// Keeps a session from being opened.
pub(super) fn leave_closed(slot: &mut Slot, server: &str, state: &State) {
    if !matches!(slot.want, Want::Lend(_)) {
        return;
    }
    let is_rejected = state.device(server, &slot.owner).is_some_and(|device| device.rejected.is_some());
    slot.want = if is_rejected {
        Want::Wait(Fatal::Removed.into(), Fatal::Removed.advice().into())
    } else {
        Want::Wait(SessionState::Connecting, String::new())
    };
}
