//! The two calls to glibc's allocator that Rust has no safe form of.
#![allow(unsafe_code)]

#[cfg(target_env = "gnu")]
mod glibc {
    use std::ffi::c_int;

    pub const M_MMAP_THRESHOLD: c_int = -3;
    pub const M_ARENA_MAX: c_int = -8;

    // SAFETY: these are glibc's signatures, and neither function takes a pointer or has a precondition.
    unsafe extern "C" {
        pub safe fn mallopt(parameter: c_int, value: c_int) -> c_int;
        pub safe fn malloc_trim(pad: usize) -> c_int;
    }
}

/// Makes all threads use one heap. By default each gets its own, which keeps its pages after the thread has ended.
pub fn share_one_heap() {
    #[cfg(target_env = "gnu")]
    glibc::mallopt(glibc::M_ARENA_MAX, 1);
}

/// Makes every large block a mapping of its own, which grows without a copy and goes back to the system when freed.
/// By default glibc stops doing so once it has seen one such block freed.
pub fn map_large_blocks() {
    #[cfg(target_env = "gnu")]
    glibc::mallopt(glibc::M_MMAP_THRESHOLD, 128 << 10);
}

/// Hands back the pages that loading roots, a large sheet or a large message has left free.
pub fn return_free_memory() {
    #[cfg(target_env = "gnu")]
    glibc::malloc_trim(0);
}
