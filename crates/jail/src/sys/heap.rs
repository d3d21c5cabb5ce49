//! glibc keeps freed memory, so a daemon would stay at its peak size. These calls return it to the kernel.

/// With an arena for each thread, most free memory could not be returned. Call this before any thread is started.
pub fn use_single_arena() {
    #[cfg(target_env = "gnu")]
    // SAFETY: the call takes no pointer.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}

pub fn trim() {
    #[cfg(target_env = "gnu")]
    // SAFETY: the call takes no pointer, and touches only memory that is free.
    unsafe {
        libc::malloc_trim(0);
    }
}
