//! The only code that may be `unsafe`.
#![allow(unsafe_code)]

pub mod nvml;
pub mod parent_death;
pub mod rocm;
