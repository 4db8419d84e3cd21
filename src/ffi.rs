//! The two calls to glibc's allocator that Rust has no safe form of.
#![allow(unsafe_code)]

#[cfg(target_env = "gnu")]
mod glibc {
    use std::ffi::c_int;

    pub const M_ARENA_MAX: c_int = -8;

    // SAFETY: these are glibc's signatures, and neither function takes a pointer or has a precondition.
    unsafe extern "C" {
        pub safe fn mallopt(parameter: c_int, value: c_int) -> c_int;
        pub safe fn malloc_trim(pad: usize) -> c_int;
    }
}

/// A helper thread lives for one disk write or DNS lookup, and a heap of its own would outlive it.
pub fn share_one_heap() {
    #[cfg(target_env = "gnu")]
    glibc::mallopt(glibc::M_ARENA_MAX, 1);
}

/// Hands back the pages that loading roots, a large sheet or a large message has left free.
pub fn return_free_memory() {
    #[cfg(target_env = "gnu")]
    glibc::malloc_trim(0);
}
