"""The functions of libc that the guest needs, and that the standard library does not offer in a usable form."""

import ctypes

_libc = ctypes.CDLL(None)
_libc.madvise.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)


def advise(address: int, length: int, advice: int) -> None:
    """Advice that the kernel does not take is no error."""
    _libc.madvise(address, length, advice)


def poll_now(entries: bytes, count: int) -> bytes:
    """The entries with their events, or unchanged if it fails. `select.poll` would build an object for each."""
    buffer = ctypes.create_string_buffer(entries, len(entries))
    _libc.poll(buffer, ctypes.c_ulong(count), 0)
    return buffer.raw


def flush_c_streams() -> None:
    _libc.fflush(None)
