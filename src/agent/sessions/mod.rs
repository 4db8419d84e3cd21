//! Which sessions there should be.

pub mod plan;
