//! What the agent shows of itself: its view as metrics, and its logs. Nothing here decides anything.

pub mod logs;
pub mod metrics;
