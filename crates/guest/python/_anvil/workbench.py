"""Sets up a jail that may start processes.

Each such jail has a virtual environment of its own, on top of the interpreter's packages. `python` and `pip` run there.
"""

import contextlib
import importlib
import linecache
import os
import sys
from typing import Any

from .import_hooks import after_import

_SYSTEM_PATH = ["/usr/local/bin", "/usr/bin", "/bin", "/usr/local/sbin", "/usr/sbin", "/sbin"]
_VARIABLES = {
    # Otherwise running a project's tests would add `__pycache__` to its outputs.
    "PYTHONDONTWRITEBYTECODE": "1",
    # A cache would only use up the disk limit.
    "PIP_NO_CACHE_DIR": "1",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    # git makes no commit without an address.
    "EMAIL": "anvil@localhost",
    "SHELL": "/bin/sh",
}
_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"

# Empty unless the jail may start processes.
venv = ""
_packages = ""
_worker_pid = 0


def install(plan: dict[str, Any]) -> None:
    """Runs in the template, before libraries are preloaded."""
    global venv, _packages
    venv = plan["venv"]
    _packages = f"{venv}/lib/python{_VERSION}{'t' * ('t' in sys.abiflags)}/site-packages"
    path = dict.fromkeys([f"{venv}/bin", *plan["scripts"], *_SYSTEM_PATH])
    os.environ.update(_VARIABLES, PATH=":".join(path), VIRTUAL_ENV=venv)
    del os.environ["JOBLIB_MULTIPROCESSING"]
    after_import("subprocess", _start_children_without_flags)
    after_import("multiprocessing.spawn", _give_script_to_children)


def create_venv() -> None:
    """Runs in each worker, while it waits for code."""
    global _worker_pid
    _worker_pid = os.getpid()
    real_python = os.path.realpath(sys.executable)
    os.makedirs(_packages)
    os.mkdir(f"{venv}/bin")
    os.symlink("lib", f"{venv}/lib64")
    for name in ("python", "python3", f"python{_VERSION}"):
        os.symlink(real_python, f"{venv}/bin/{name}")
    home = getattr(sys, "_home", None) or os.path.dirname(real_python)
    version = f"{_VERSION}.{sys.version_info.micro}"
    _write(f"{venv}/pyvenv.cfg", f"home = {home}\ninclude-system-site-packages = false\nversion = {version}\n")
    shared = [entry for entry in sys.path if entry.endswith(("site-packages", "dist-packages"))]
    lines = [f"import site; site.addsitedir({directory!r})" for directory in shared]
    _write(f"{_packages}/_anvil.pth", "\n".join([*lines, *_bundled_pip(shared)]))
    sys.path.insert(sys.path.index(shared[0]) if shared else len(sys.path), _packages)
    sys.executable = f"{venv}/bin/python"
    if "multiprocessing.spawn" in sys.modules:
        sys.modules["multiprocessing.spawn"].set_executable(sys.executable)


def allow_thread_pools() -> None:
    """These keep a template to one thread. Programs such as `nproc` would take them for the number of processors."""
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.pop(name, None)


def find_new_packages() -> None:
    """Makes what pip has installed importable. An editable install comes as a `.pth` file."""
    import site

    importlib.invalidate_caches()
    # Code may have deleted the environment.
    with contextlib.suppress(OSError):
        for name in sorted(os.listdir(_packages)):
            if name.endswith(".pth") and name != "_anvil.pth":
                site.addpackage(_packages, name, None)


def is_in_child() -> bool:
    """Whether this process is a fork that code has made of the worker."""
    return bool(venv) and os.getpid() != _worker_pid


def _write(path: str, text: str) -> None:
    with open(path, "w") as file:
        file.write(text)


def _bundled_pip(shared: list[str]) -> list[str]:
    """An environment that uv has made has no pip. The standard library has it as a wheel, which can be imported."""
    if any(os.path.isdir(f"{directory}/pip") for directory in shared):
        return []
    for directory in (f"{os.path.dirname(os.__file__)}/ensurepip/_bundled", "/usr/share/python-wheels"):
        with contextlib.suppress(OSError):
            return [f"{directory}/{name}" for name in os.listdir(directory) if name.startswith("pip-")]
    return []


def _start_children_without_flags() -> None:
    """multiprocessing passes the worker's flags on. With `-I` and `-S`, a child would find no package."""
    vars(sys.modules["subprocess"])["_args_from_interpreter_flags"] = list


def _give_script_to_children() -> None:
    """Under `spawn` and `forkserver`, a child imports the script from its file. But the script is not on disk."""
    spawn: Any = sys.modules["multiprocessing.spawn"]
    real = spawn.get_preparation_data

    def get_preparation_data(name: str) -> Any:
        data = real(name)
        if path := data.pop("init_main_from_path", None):
            data["init_main_from_path"] = f"{venv}/{os.path.basename(path)}"
            # Children may be reading an earlier copy.
            if not os.path.exists(data["init_main_from_path"]):
                source = "".join(linecache.getlines(path))
                _write(data["init_main_from_path"], f"__file__ = {path!r}\nexec(compile({source!r}, __file__, 'exec'))")
        return data

    spawn.get_preparation_data = get_preparation_data
