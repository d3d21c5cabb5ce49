"""Stands in for macOS's sandbox-exec on Linux: it confines with Landlock and seccomp, and hides what macOS lacks.

It appends to `starts`, beside itself, whether the jail has a font cache before its interpreter starts.
"""

import ctypes
import errno
import os
import platform
import struct
import sys
from pathlib import Path

libc = ctypes.CDLL(None, use_errno=True)
CREATE_RULESET, ADD_RULE, RESTRICT_SELF, CLONE3 = 444, 445, 446, 435
CLONE, REFUSED = {"x86_64": (56, [42, 57, 58]), "aarch64": (220, [203])}[platform.machine()]  # connect, fork, vfork
EXECUTE, WRITE_FILE, READ_FILE, READ_DIRECTORY, ALL = 1, 2, 4, 8, (1 << 13) - 1
RIGHTS = {"RUN": EXECUTE | READ_FILE, "READ": EXECUTE | READ_FILE | READ_DIRECTORY, "WRITE": ALL}
LINUX_ONLY = {
    "os": "O_PATH O_TMPFILE O_DIRECT O_NOATIME eventfd memfd_create pidfd_open pipe2 sched_getaffinity setns unshare "
    "getxattr setxattr listxattr removexattr getrandom splice",
    "select": "epoll",
    "signal": "SIGRTMIN SIGPWR pidfd_send_signal",
    "socket": "SO_PEERCRED SOCK_CLOEXEC AF_NETLINK MSG_CMSG_CLOEXEC",
    "resource": "prlimit RLIMIT_RTTIME",
}
HIDE = f"""for module, names in {LINUX_ONLY}.items():
    for name in names.split(): vars(__import__(module)).pop(name, None)
"""


def call(number, *args):
    result = libc.syscall(*(ctypes.c_long(arg) if isinstance(arg, int) else arg for arg in (number, *args)))
    assert result >= 0, os.strerror(ctypes.get_errno())
    return result


def confine_files(rules):
    ruleset = call(CREATE_RULESET, struct.pack("Q", ALL), 8, 0)
    for rights, path in rules:
        rights &= ALL if os.path.isdir(path) else EXECUTE | WRITE_FILE | READ_FILE
        call(ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, os.open(path, os.O_PATH)), 0)
    call(RESTRICT_SELF, ruleset, 0)


def refuse_processes_and_connections():
    steps = [(0x20, 0, 0, 0)]
    for number, error in [*((number, errno.EPERM) for number in REFUSED), (CLONE3, errno.ENOSYS)]:
        steps += [(0x15, 0, 1, number), (0x06, 0, 0, 0x50000 | error)]
    # A clone passes only with CLONE_THREAD.
    steps += [(0x15, 0, 3, CLONE), (0x20, 0, 0, 16), (0x45, 1, 0, 0x10000), (0x06, 0, 0, 0x50000 | errno.EPERM)]
    steps += [(0x06, 0, 0, 0x7FFF0000)]
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    assert libc.prctl(22, ctypes.c_ulong(2), struct.pack("HP", len(steps), ctypes.addressof(program))) == 0


with Path(__file__).with_name("starts").open("a") as starts:
    print("cached" if any(Path.home().rglob("fontlist*")) else "uncached", file=starts)
end = sys.argv.index("--")
parameters = [(arg[2:].partition("_")[0], arg.partition("=")[2]) for arg in sys.argv[:end] if arg.startswith("-D")]
command = sys.argv[end + 1 :]
command[command.index("-c") + 1] = HIDE + command[command.index("-c") + 1]
assert libc.prctl(38, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0
confine_files([(READ_FILE | WRITE_FILE, "/dev"), *((RIGHTS[key], path) for key, path in parameters if key in RIGHTS)])
refuse_processes_and_connections()
os.execv(command[0], command)
