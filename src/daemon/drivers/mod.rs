//! Drivers that run as tasks on the loop's thread. None of them blocks.

pub mod connections;
pub mod kubernetes;
pub mod pairing;
