"""The system calls that lock a worker in, for which Python's standard library has no function."""

import ctypes
import errno
import os
import signal
import struct

_libc = ctypes.CDLL(None, use_errno=True)
# Looking a function up is slow, so the template does it once for all its workers.
_FUNCTIONS = {name: getattr(_libc, name) for name in ("capset", "prctl", "setns", "syscall")}

# System call numbers. Only the last differs between x86-64 and aarch64.
_PIDFD_OPEN = 434
_LANDLOCK_RESTRICT_SELF = 446
_SECCOMP = 317 if os.uname().machine == "x86_64" else 277

_PR_SET_PDEATHSIG = 1
_PR_CAPBSET_DROP = 24
_PR_SET_NO_NEW_PRIVS = 38
_CAPABILITY_VERSION_3 = 0x20080522
_SECCOMP_SET_MODE_FILTER = 1
_SECCOMP_NEW_LISTENER = 1 << 3
_SECCOMP_WAIT_KILLABLE = 1 << 5
_BPF_INSTRUCTION_BYTES = 8


def _call(name: str, *args: int | bytes) -> int:
    # `prctl` and `syscall` are variadic, so a plain int would leave half of its register undefined.
    result: int = _FUNCTIONS[name](*[ctypes.c_long(arg) if isinstance(arg, int) else arg for arg in args])
    if result < 0:
        raise _last_error()
    return result


def _last_error() -> OSError:
    return OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def join_namespace(descriptor: int) -> None:
    _call("setns", descriptor, 0)


def open_pidfd(pid: int) -> int:
    return _call("syscall", _PIDFD_OPEN, pid, 0)


def die_with_parent() -> None:
    _call("prctl", _PR_SET_PDEATHSIG, signal.SIGKILL)


def drop_privileges(*, has_namespaces: bool) -> None:
    _call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    header = struct.pack("Ii", _CAPABILITY_VERSION_3, 0)
    if not has_namespaces:
        # The template has at most one capability, to reach the interpreter's files. Keep it, but not as inheritable.
        sets = ctypes.create_string_buffer(24)
        _libc.capget(header, sets)
        _call("capset", header, sets.raw[:8] + bytes(16))
        return
    # EINVAL marks the end of the capabilities that this kernel knows.
    capability = ctypes.c_long(0)
    while _libc.prctl(_PR_CAPBSET_DROP, capability) == 0:
        capability.value += 1
    if ctypes.get_errno() != errno.EINVAL:
        raise _last_error()
    _call("capset", header, bytes(24))


def apply_landlock(ruleset: int) -> None:
    _call("syscall", _LANDLOCK_RESTRICT_SELF, ruleset, 0)


def load_filter_with_listener(program: bytes) -> tuple[int, bool]:
    """Returns the listener, and whether signals leave a waiting call alone. They do since Linux 5.19."""
    try:
        return load_filter(program, _SECCOMP_NEW_LISTENER | _SECCOMP_WAIT_KILLABLE), True
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
    return load_filter(program, _SECCOMP_NEW_LISTENER), False


def load_filter(program: bytes, flags: int = 0) -> int:
    buffer = ctypes.create_string_buffer(program)
    header = struct.pack("HP", len(program) // _BPF_INSTRUCTION_BYTES, ctypes.addressof(buffer))
    return _call("syscall", _SECCOMP, _SECCOMP_SET_MODE_FILTER, flags, header)
