//! Which code goes next, and what a reply means.

pub mod pool;
