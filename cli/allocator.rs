//! The memory allocator.

#![allow(unsafe_code)]

use mimalloc::{MiMalloc, sys};

#[global_allocator]
static ALLOCATOR: MiMalloc = MiMalloc;

/// It keeps freed memory for four times this. With its default of a second, a busy instance holds on to buffers
/// of every size that it has lately used.
const PURGE_DELAY_MS: std::ffi::c_long = 50;

/// Call it before any other thread starts.
pub(crate) fn tune() {
    // SAFETY: the call only stores a number, which no other thread reads yet.
    unsafe { sys::mi_option_set(sys::mi_option_purge_delay, PURGE_DELAY_MS) }
}
