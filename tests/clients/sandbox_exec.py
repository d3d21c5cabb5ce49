"""A fake of macOS's sandbox-exec, so that the Seatbelt backend can be tested on Linux.

usage: sandbox-exec [-DKIND_N=PATH]... -- PYTHON ... -c CODE ...

It ignores the Seatbelt profile. Instead it allows the -D paths with Landlock, denies new processes and connections with
seccomp, and removes the names that macOS lacks from Python's standard modules.

Each start appends a line to the file `starts` beside this script, which says whether the jail had a font cache.
"""

import ctypes
import errno
import os
import platform
import struct
import sys
from pathlib import Path

libc = ctypes.CDLL(None, use_errno=True)

SYS_CLONE = {"x86_64": 56, "aarch64": 220}[platform.machine()]
SYS_CLONE3 = 435
SYS_LANDLOCK_CREATE_RULESET = 444
SYS_LANDLOCK_ADD_RULE = 445
SYS_LANDLOCK_RESTRICT_SELF = 446
# connect, fork and vfork. aarch64 has only connect.
DENIED_SYSCALLS = {"x86_64": [42, 57, 58], "aarch64": [203]}[platform.machine()]
CLONE_THREAD = 0x10000

PR_SET_SECCOMP = 22
PR_SET_NO_NEW_PRIVS = 38
SECCOMP_MODE_FILTER = 2
SECCOMP_RET_ERRNO = 0x50000
SECCOMP_RET_ALLOW = 0x7FFF0000
SYSCALL_NUMBER_OFFSET = 0
FIRST_ARGUMENT_OFFSET = 16
BPF_LOAD = 0x20
BPF_JUMP_IF_EQUAL = 0x15
BPF_JUMP_IF_SET = 0x45
BPF_RETURN = 0x06

LANDLOCK_RULE_PATH_BENEATH = 1
# Landlock's access rights.
EXECUTE = 1
WRITE_FILE = 2
READ_FILE = 4
READ_DIRECTORY = 8
ALL_RIGHTS = (1 << 13) - 1
RIGHTS_BY_KIND = {"RUN": EXECUTE | READ_FILE, "READ": EXECUTE | READ_FILE | READ_DIRECTORY, "WRITE": ALL_RIGHTS}

LINUX_ONLY_NAMES = {
    "os": "O_PATH O_TMPFILE O_DIRECT O_NOATIME eventfd memfd_create pidfd_open pipe2 sched_getaffinity setns unshare "
    "getxattr setxattr listxattr removexattr getrandom splice",
    "select": "epoll",
    "signal": "SIGRTMIN SIGPWR pidfd_send_signal",
    "socket": "SO_PEERCRED SOCK_CLOEXEC AF_NETLINK MSG_CMSG_CLOEXEC",
    "resource": "prlimit RLIMIT_RTTIME",
}
REMOVE_LINUX_ONLY_NAMES = f"""for module, names in {LINUX_ONLY_NAMES}.items():
    for name in names.split(): vars(__import__(module)).pop(name, None)
"""


def syscall(number, *args):
    c_args = [ctypes.c_long(arg) if isinstance(arg, int) else arg for arg in args]
    result = libc.syscall(ctypes.c_long(number), *c_args)
    assert result >= 0, os.strerror(ctypes.get_errno())
    return result


def file_rules(options):
    """Returns a (rights, path) pair for /dev and for each option such as `-DREAD_0=/usr`."""
    rules = [(READ_FILE | WRITE_FILE, "/dev")]
    for option in options:
        if option.startswith("-D"):
            name, _, path = option.removeprefix("-D").partition("=")
            kind = name.partition("_")[0]
            if kind in RIGHTS_BY_KIND:
                rules.append((RIGHTS_BY_KIND[kind], path))
    return rules


def confine_files(rules):
    ruleset_attr = struct.pack("Q", ALL_RIGHTS)
    ruleset = syscall(SYS_LANDLOCK_CREATE_RULESET, ruleset_attr, len(ruleset_attr), 0)
    for rights, path in rules:
        if not os.path.isdir(path):
            # Landlock rejects directory rights on a file.
            rights &= EXECUTE | WRITE_FILE | READ_FILE
        path_beneath_attr = struct.pack("=Qi", rights, os.open(path, os.O_PATH))
        syscall(SYS_LANDLOCK_ADD_RULE, ruleset, LANDLOCK_RULE_PATH_BENEATH, path_beneath_attr, 0)
    syscall(SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0)


def deny_processes_and_connections():
    def deny(number, error):
        return [(BPF_JUMP_IF_EQUAL, 0, 1, number), (BPF_RETURN, 0, 0, SECCOMP_RET_ERRNO | error)]

    # Each is (opcode, instructions to skip if true, instructions to skip if false, operand).
    instructions = [(BPF_LOAD, 0, 0, SYSCALL_NUMBER_OFFSET)]
    for number in DENIED_SYSCALLS:
        instructions += deny(number, errno.EPERM)
    # seccomp cannot read clone3's flags. ENOSYS makes libc fall back to clone.
    instructions += deny(SYS_CLONE3, errno.ENOSYS)
    # clone is allowed only to create a thread.
    instructions += [
        (BPF_JUMP_IF_EQUAL, 0, 3, SYS_CLONE),
        (BPF_LOAD, 0, 0, FIRST_ARGUMENT_OFFSET),
        (BPF_JUMP_IF_SET, 1, 0, CLONE_THREAD),
        (BPF_RETURN, 0, 0, SECCOMP_RET_ERRNO | errno.EPERM),
        (BPF_RETURN, 0, 0, SECCOMP_RET_ALLOW),
    ]
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *fields) for fields in instructions))
    sock_fprog = struct.pack("HP", len(instructions), ctypes.addressof(program))
    assert libc.prctl(PR_SET_SECCOMP, ctypes.c_ulong(SECCOMP_MODE_FILTER), sock_fprog) == 0


def record_start():
    has_font_cache = any(Path.home().rglob("fontlist*"))
    with Path(__file__).with_name("starts").open("a") as starts:
        print("cached" if has_font_cache else "uncached", file=starts)


def main():
    record_start()
    separator = sys.argv.index("--")
    options = sys.argv[:separator]
    command = sys.argv[separator + 1 :]
    code_index = command.index("-c") + 1
    command[code_index] = REMOVE_LINUX_ONLY_NAMES + command[code_index]
    assert libc.prctl(PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0
    confine_files(file_rules(options))
    deny_processes_and_connections()
    os.execv(command[0], command)


main()
