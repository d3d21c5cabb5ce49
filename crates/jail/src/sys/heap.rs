//! glibc keeps freed memory, so a daemon would stay as large as its busiest moment made it.

/// With an arena for each observer thread, most of what is free could not be given back. Call it before any starts.
pub fn keep_in_one_piece() {
    #[cfg(target_env = "gnu")]
    // SAFETY: the call takes no pointer.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}

pub fn give_back() {
    #[cfg(target_env = "gnu")]
    // SAFETY: the call takes no pointer, and touches only memory that is free.
    unsafe {
        libc::malloc_trim(0);
    }
}
