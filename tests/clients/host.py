"""Runs a command as UID on a simulated host that lacks some kernel feature. `restrict` lists the restrictions.

usage: host.py UID RESTRICTION COMMAND...

It needs root. It changes nothing outside its own process and mount namespace.
"""

import ctypes
import errno
import os
import platform
import stat
import struct
import sys
from pathlib import Path

libc = ctypes.CDLL(None, use_errno=True)

CLONE_NEWNS = 0x20000
MS_RDONLY = 1
MS_REMOUNT = 32
MS_BIND = 0x1000
MS_REC = 0x4000
MS_PRIVATE = 0x40000

SYS_UNSHARE = {"x86_64": 272, "aarch64": 97}[platform.machine()]
SYS_MOUNT = {"x86_64": 165, "aarch64": 40}[platform.machine()]
SYS_LANDLOCK_CREATE_RULESET = 444

PR_SET_SECCOMP = 22
PR_CAPBSET_DROP = 24
SECCOMP_MODE_FILTER = 2
SECCOMP_RET_ERRNO = 0x50000
SECCOMP_RET_ALLOW = 0x7FFF0000
SYSCALL_NUMBER_OFFSET = 0
BPF_LOAD = 0x20
BPF_JUMP_IF_EQUAL = 0x15
BPF_RETURN = 0x06

CAP_LAST_CAP = 40
# The capabilities that Docker gives a container by default, one bit each.
DOCKER_CAPABILITIES = 0xA80425FB


def check(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def mount(source, target, flags, filesystem=None):
    check(libc.mount(os.fsencode(source), os.fsencode(target), filesystem, ctypes.c_ulong(flags), None))


def deny_syscall(number, error):
    """Installs a seccomp filter that makes one system call fail with the errno `error`."""
    # Each is (opcode, instructions to skip if true, instructions to skip if false, operand).
    instructions = [
        (BPF_LOAD, 0, 0, SYSCALL_NUMBER_OFFSET),
        (BPF_JUMP_IF_EQUAL, 0, 1, number),
        (BPF_RETURN, 0, 0, SECCOMP_RET_ERRNO | error),
        (BPF_RETURN, 0, 0, SECCOMP_RET_ALLOW),
    ]
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *fields) for fields in instructions))
    sock_fprog = struct.pack("HP", len(instructions), ctypes.addressof(program))
    check(libc.prctl(PR_SET_SECCOMP, ctypes.c_ulong(SECCOMP_MODE_FILTER), sock_fprog))


def outermost_private_parent(path):
    """Returns the outermost directory above `path` that other users cannot enter, or None."""
    for parent in reversed(path.parents):
        if not parent.stat().st_mode & stat.S_IXOTH:
            return parent
    return None


def expose_interpreter():
    """Lets other users run this interpreter, even if it is below a private directory such as /root.

    The private directory is covered with an empty tmpfs, and only the interpreter is mounted back into it.
    """
    prefixes = {Path(prefix).resolve(): os.open(prefix, os.O_PATH) for prefix in (sys.prefix, sys.base_prefix)}
    private_directories = {outermost_private_parent(prefix) for prefix in prefixes} - {None}
    for directory in private_directories:
        mount("tmpfs", directory, 0, b"tmpfs")
        for prefix, descriptor in prefixes.items():
            if prefix.is_relative_to(directory):
                prefix.mkdir(parents=True, exist_ok=True)
                mount(f"/proc/self/fd/{descriptor}", prefix, MS_BIND | MS_REC)


def imitate_docker():
    """Like a default Docker container: no new namespaces, and few capabilities."""
    deny_syscall(SYS_UNSHARE, errno.EPERM)
    for capability in range(CAP_LAST_CAP + 1):
        if not DOCKER_CAPABILITIES & (1 << capability):
            libc.prctl(PR_CAPBSET_DROP, ctypes.c_ulong(capability))


def restrict(restriction):
    if restriction == "no Landlock":
        deny_syscall(SYS_LANDLOCK_CREATE_RULESET, errno.ENOSYS)
    elif restriction == "no uid map":
        mount("none", "/proc", MS_REMOUNT | MS_BIND | MS_RDONLY)
    elif restriction == "no mount":
        deny_syscall(SYS_MOUNT, errno.EACCES)
    elif restriction == "masked proc":
        mount("/dev/null", "/proc/version", MS_BIND)
    elif restriction == "own sandbox-exec":
        # $BIN replaces /usr/bin. It holds the test's sandbox-exec, and symlinks into real/ for everything else.
        mount("/usr/bin", os.environ["BIN"] + "/real", MS_BIND | MS_REC)
        mount(os.environ["BIN"], "/usr/bin", MS_BIND | MS_REC)
    elif restriction == "Docker":
        imitate_docker()
    elif restriction == "nothing works":
        imitate_docker()
        deny_syscall(SYS_LANDLOCK_CREATE_RULESET, errno.ENOSYS)
    else:
        assert restriction == "none"


def main(uid, restriction, command):
    check(libc.unshare(CLONE_NEWNS))
    mount("none", "/", MS_PRIVATE | MS_REC)
    if uid != 0:
        expose_interpreter()
    restrict(restriction)
    if uid != 0:
        os.setgroups([])
        os.setgid(uid)
        os.setuid(uid)
    os.execv(command[0], command)


main(int(sys.argv[1]), sys.argv[2], sys.argv[3:])
