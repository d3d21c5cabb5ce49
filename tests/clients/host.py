"""Runs a command as it would run on a less willing host. Needs root, and changes nothing outside its own namespace.

usage: host.py UID HINDRANCE COMMAND...
"""

import ctypes
import errno
import os
import platform
import struct
import sys
from pathlib import Path

libc = ctypes.CDLL(None, use_errno=True)
NEW_MOUNT_NAMESPACE, READ_ONLY, REMOUNT, BIND, RECURSIVE, PRIVATE = 0x20000, 1, 32, 0x1000, 0x4000, 0x40000
UNSHARE, MOUNT = {"x86_64": (272, 165), "aarch64": (97, 40)}[platform.machine()]
CREATE_LANDLOCK_RULESET = 444
DOCKER_CAPABILITIES = 0xA80425FB


def check(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def mount(source, target, flags, kind=None):
    check(libc.mount(os.fsencode(source), os.fsencode(target), kind, ctypes.c_ulong(flags), None))


def refuse(call, error):
    steps = [(0x20, 0, 0, 0), (0x15, 0, 1, call), (0x06, 0, 0, 0x50000 | error), (0x06, 0, 0, 0x7FFF0000)]
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    check(libc.prctl(22, ctypes.c_ulong(2), struct.pack("HP", len(steps), ctypes.addressof(program))))


def uncover_interpreter():
    """This interpreter may be in root's home. Others get to see that much of it."""
    prefixes = {Path(prefix).resolve(): os.open(prefix, os.O_PATH) for prefix in (sys.prefix, sys.base_prefix)}
    barred = {next((up for up in reversed(path.parents) if not up.stat().st_mode & 1), None) for path in prefixes}
    for directory in barred - {None}:
        mount("tmpfs", directory, 0, b"tmpfs")
        for prefix, descriptor in prefixes.items():
            if prefix.is_relative_to(directory):
                prefix.mkdir(parents=True, exist_ok=True)
                mount(f"/proc/self/fd/{descriptor}", prefix, BIND | RECURSIVE)


uid, hindrance = int(sys.argv[1]), sys.argv[2]
check(libc.unshare(NEW_MOUNT_NAMESPACE))
mount("none", "/", PRIVATE | RECURSIVE)
if uid:
    uncover_interpreter()
if hindrance == "no Landlock":
    refuse(CREATE_LANDLOCK_RULESET, errno.ENOSYS)
elif hindrance == "no uid map":
    mount("none", "/proc", REMOUNT | BIND | READ_ONLY)
elif hindrance == "no mount":
    refuse(MOUNT, errno.EACCES)
elif hindrance == "masked proc":
    mount("/dev/null", "/proc/version", BIND)
elif hindrance == "own sandbox-exec":
    mount("/usr/bin", os.environ["BIN"] + "/real", BIND | RECURSIVE)
    mount(os.environ["BIN"], "/usr/bin", BIND | RECURSIVE)
elif hindrance in ("Docker", "nothing works"):
    refuse(UNSHARE, errno.EPERM)
    if hindrance == "nothing works":
        refuse(CREATE_LANDLOCK_RULESET, errno.ENOSYS)
    for capability in range(41):
        if not DOCKER_CAPABILITIES >> capability & 1:
            libc.prctl(24, ctypes.c_ulong(capability))
else:
    assert hindrance == "none"
if uid:
    os.setgroups([])
    os.setgid(uid)
    os.setuid(uid)
os.execv(sys.argv[3], sys.argv[3:])
