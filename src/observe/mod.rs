//! What the agent shows of itself: one snapshot, as JSON, as metrics and as readiness; and its logs.

pub mod cards;
pub mod http;
pub mod logs;
mod metrics;
pub mod sessions;
pub mod snapshot;
pub mod systemd;
