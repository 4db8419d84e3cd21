//! The only code that may be `unsafe`.
#![allow(unsafe_code)]

pub mod nvml;
pub mod rocm;
pub mod tether;
