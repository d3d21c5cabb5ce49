"""A program that runs in a jail, and does one file operation there: `OPERATION PATH [NUMBER...]`.

A session's own file calls reach only regular files in the working directory. This reaches what a command can reach.
It exits with the errno of a failure.
"""

import errno
import json
import os
import stat
import sys


def read(path: str, offset: int, size: int) -> None:
    with open(path, "rb", opener=_open_regular) as file:
        file.seek(offset)
        sys.stdout.buffer.write(file.read(size))


def write(path: str, offset: int) -> None:
    if not os.path.lexists(os.path.dirname(path)):
        make_directory(os.path.dirname(path))
    with open(path, "ab" if offset else "wb", opener=_open_regular) as file:
        file.write(sys.stdin.buffer.read())


def describe(path: str) -> None:
    print(json.dumps(_entry(path, os.stat(path))))


def list_directory(path: str) -> None:
    paths = [os.path.join(path, name) for name in sorted(os.listdir(path))]
    print(json.dumps([_entry(each, os.stat(each, follow_symlinks=os.path.exists(each))) for each in paths]))


def make_directory(path: str) -> None:
    os.makedirs(path, exist_ok=True)


def remove(path: str) -> None:
    # Imported here because it is slow, and the program starts anew for each operation.
    import shutil

    if not stat.S_ISDIR(os.lstat(path).st_mode):
        os.unlink(path)
    elif os.path.commonpath([os.path.realpath(path), os.getcwd()]) == os.path.realpath(path):
        raise OSError(errno.EBUSY, "the working directory cannot be removed")
    else:
        shutil.rmtree(path)


def resolve(path: str) -> None:
    print(json.dumps(os.path.realpath(path)))


def _entry(path: str, status: os.stat_result) -> tuple[str, bool, int | None]:
    size = status.st_size if stat.S_ISREG(status.st_mode) else None
    return os.path.basename(path), stat.S_ISDIR(status.st_mode), size


def _open_regular(path: str, flags: int) -> int:
    # Without O_NONBLOCK, opening a FIFO would wait for its other end.
    descriptor = os.open(path, flags | os.O_NONBLOCK, 0o666)
    mode = os.fstat(descriptor).st_mode
    if not stat.S_ISREG(mode):
        raise OSError(errno.EISDIR if stat.S_ISDIR(mode) else errno.EINVAL, "not a regular file")
    return descriptor


if __name__ == "__main__":
    try:
        globals()[sys.argv[1]](sys.argv[2], *map(int, sys.argv[3:]))
    except OSError as error:
        # Anvil reports some refusals only if stderr names the path.
        print(error, file=sys.stderr)
        sys.exit(error.errno or errno.EIO)
