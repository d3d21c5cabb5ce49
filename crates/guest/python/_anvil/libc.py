"""The functions of libc that the guest needs, and that the standard library does not offer in a usable form."""

import ctypes
import mmap

_libc = ctypes.CDLL(None)
_libc.madvise.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)
_libc.mmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long)
_MAP_FIXED = 0x10


def advise(address: int, length: int, advice: int) -> None:
    """Calls `madvise`, and ignores failure: older kernels do not know every kind of advice."""
    _libc.madvise(address, length, advice)


def map_shared_at(address: int, length: int, descriptor: int, offset: int) -> None:
    """Maps a file in place of what is at `address`."""
    _libc.mmap(address, length, mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED | _MAP_FIXED, descriptor, offset)


def poll_now(entries: bytes, count: int) -> bytes:
    """Polls an array of `struct pollfd` without waiting, and returns the array. It is unchanged if `poll` fails.

    `select.poll` would be slower, because it builds an object for each entry.
    """
    buffer = ctypes.create_string_buffer(entries, len(entries))
    _libc.poll(buffer, ctypes.c_ulong(count), 0)
    return buffer.raw


def flush_c_streams() -> None:
    _libc.fflush(None)
