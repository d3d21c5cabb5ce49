"""Makes a session import a module of the user's again once its file has changed.

A changed module is taken out of `sys.modules`, with the modules that import it. The next import runs the new source
in the same module object, so that every reference to the module sees the new code.
"""

import contextlib
import functools
import importlib
import linecache
import os
import re
import sys
import time
import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from posix import stat
from types import CodeType, FunctionType, ModuleType
from typing import Any

from . import user_code
from .import_hooks import after_import

# A file's times advance in steps. Within one step of its last change, it can change again and keep the same times.
_CLOCK_STEP_NS = 2_000_000_000 if sys.platform == "darwin" else 20_000_000
_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR


@dataclass
class _Source:
    path: str
    content: bytes
    # If the file still has this status, it still has this content.
    status: tuple[int, ...] | None = None


# Set by `%autoreload`.
is_automatic = False
# The sources of the user's modules that are loaded, by module name.
_sources: dict[str, _Source] = {}
_outdated: dict[str, ModuleType] = {}
_pytest_modules: set[str] = set()


@functools.cache
def install() -> None:
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder)
    real_reload = importlib.reload

    @functools.wraps(real_reload)
    def reload(module: ModuleType) -> ModuleType:
        name = getattr(module, "__name__", "")
        return importlib.import_module(name) if name in _outdated else real_reload(module)

    importlib.reload = reload
    after_import("_pytest.assertion.rewrite", _patch_pytest)
    after_import("unittest.loader", _patch_unittest)


def before_step() -> None:
    """Finds the changes that were made from outside: by the caller, or by a rollback."""
    if _sources:
        _unload([name for name, source in list(_sources.items()) if _has_changed(source)])
    if is_automatic:
        refresh_variables()


def refresh_variables() -> None:
    """Imports the outdated modules now, and updates the variables that hold their functions, classes and instances."""
    for name in list(_outdated):
        # If its source is known, it has failed to load and has not changed since.
        if name in _sources or name not in _outdated:
            continue
        try:
            importlib.import_module(name)
        except Exception as error:
            # It stays outdated, so that the module object is used again if the file comes back.
            if not (isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}.")):
                print(f"{name} was not reloaded: {traceback.format_exception_only(error)[-1]}", end="", file=sys.stderr)
    variables = vars(sys.modules["__main__"])
    for name, value in list(variables.items()) if _sources else ():
        if issubclass(type(value), type | FunctionType):
            variables[name] = _current_version(value)
        elif (kind := _current_version(type(value))) is not type(value):
            with contextlib.suppress(TypeError, AttributeError):
                value.__class__ = kind


def _current_version(definition: Any) -> Any:
    module = sys.modules.get(definition.__module__) if definition.__module__ in _sources else None
    current = vars(module).get(definition.__qualname__) if module else None
    return current if type(current) is type(definition) and _is_older(definition, current) else definition


def _is_older(definition: Any, current: Any) -> bool:
    """A wrapper that the session made has the name of the function that it wraps, but is no version of it."""
    is_function = isinstance(definition, FunctionType)
    return not is_function or definition.__globals__ is current.__globals__


def _has_changed(source: _Source) -> bool:
    try:
        now, found = time.time_ns(), stat(source.path)
        # A rollback restores the time of modification, but nothing can set `ctime`.
        status = (found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)
        if status == source.status:
            return False
        source.status = status if now - found.st_ctime_ns > _CLOCK_STEP_NS else None
        with open(source.path, "rb") as file:
            return file.read() != source.content
    except OSError:
        return True


def _unload(names: list[str]) -> None:
    while names:
        name = names.pop()
        module = sys.modules.get(name)
        # Taking out a module while it is being imported would break that import.
        if getattr(getattr(module, "__spec__", None), "_initializing", False):
            continue
        source = _sources.pop(name, None)
        if source:
            linecache.cache.pop(source.path, None)
        # A package with no __init__.py has no source.
        elif module is None or getattr(module, "__file__", None) is not None:
            continue
        if module is not None:
            _outdated[name] = sys.modules.pop(name)
        # A package holds its submodules, so `from package import name` would find the old one.
        if package := name.rpartition(".")[0]:
            names.append(package)
        names += [other for other, each in _sources.items() if _may_import(other, each.content, name)]


def _may_import(importer: str, content: bytes, name: str) -> bool:
    """Errs towards true, which only costs an import."""
    word = re.escape(name.rpartition(".")[2].encode())
    is_within = importer.startswith(f"{name}.")
    return bool(
        re.search(rb"(?m)^(?=.*import).*\b%b\b" % word, content)
        or (is_within and re.search(rb"from\s+\.+\s*import", content))
    )


def _on_audit_event(event: str, args: tuple[Any, ...]) -> None:
    """Finds the changes that the code itself is about to make."""
    if event == "open":
        paths = args[:1] if args[2] & _WRITE_FLAGS else ()
    elif event in ("os.rename", "os.remove"):
        paths = args[:2]
    else:
        return
    for path in paths:
        if isinstance(path, str | bytes | os.PathLike) and os.fsdecode(path).endswith(".py"):
            with contextlib.suppress(OSError, ValueError):
                real_path = os.path.realpath(os.fsdecode(path))
                _unload([name for name, source in list(_sources.items()) if source.path == real_path])


@functools.cache
def _watch_writes() -> None:
    """An audit hook slows all code a little, so a session gets this one only when it imports a module of its own."""
    sys.addaudithook(_on_audit_event)


def _read_source(name: str, path: str) -> bytes:
    """Reads the source of a module that is being loaded, and from now on watches it."""
    with open(path, "rb") as file:
        _sources[name] = source = _Source(os.path.realpath(path), file.read())
    linecache.cache.pop(path, None)
    _watch_writes()
    return source.content


class _Loader(SourceFileLoader):
    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        module = _outdated.get(spec.name)
        if module is not None:
            self._old_contents = dict(vars(module))
            # What the new source no longer defines must go. Submodules that are still loaded stay.
            for name, value in self._old_contents.items():
                if name != "__name__" and sys.modules.get(f"{spec.name}.{name}", self) is not value:
                    del vars(module)[name]
            module.__doc__ = None
        return module

    def get_code(self, fullname: str) -> CodeType:
        # Cached bytecode is not used, because it misses an edit that keeps the file's size and second.
        return compile(_read_source(self.name, self.path), self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        try:
            exec(self.get_code(self.name), vars(module))
        except BaseException:
            # Code that still holds the module can go on using its old version.
            vars(module).update(vars(self).pop("_old_contents", {}))
            raise
        vars(self).pop("_old_contents", None)
        _outdated.pop(self.name, None)
        if any(name.rpartition(".")[0] == self.name for name in _outdated):
            vars(module).setdefault("__getattr__", functools.partial(_import_outdated_submodule, self.name))


def _import_outdated_submodule(package: str, name: str) -> ModuleType:
    if f"{package}.{name}" not in _outdated:
        raise AttributeError(f"module {package!r} has no attribute {name!r}")
    return importlib.import_module(f"{package}.{name}")


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        # importlib caches a directory's listing until its time changes, and so can miss a new file.
        for entry in sys.path if path is None else path:
            if isinstance(entry, str) and (not entry.startswith("/") or user_code.is_user_path(entry)):
                sys.path_importer_cache.pop(entry or user_code.work_directory, None)
        spec = PathFinder.find_spec(name, path, target)
        if spec and type(spec.loader) is SourceFileLoader and user_code.is_user_path(os.path.abspath(spec.loader.path)):
            spec.loader = _Loader(name, spec.loader.path)
        elif spec and spec.origin is None and name in _outdated:
            spec.loader = _NamespaceLoader(name, "")
        return spec


class _NamespaceLoader(_Loader):
    """Loads a package that has no __init__.py again."""

    def get_code(self, fullname: str) -> CodeType:
        return compile("__file__ = None", "<anvil reloading>", "exec")


def _patch_pytest() -> None:
    """pytest loads test modules with an import hook of its own, which it creates for each run."""
    hook_class = sys.modules["_pytest.assertion.rewrite"].AssertionRewritingHook
    real_init, real_exec_module = hook_class.__init__, hook_class.exec_module

    def start_run(hook: Any, *args: Any, **options: Any) -> None:
        importlib.invalidate_caches()
        _unload(list(_pytest_modules))
        real_init(hook, *args, **options)

    def exec_module(hook: Any, module: Any) -> None:
        if user_code.is_user_path(module.__spec__.origin):
            _read_source(module.__name__, module.__spec__.origin)
            _pytest_modules.add(module.__name__)
            _outdated.pop(module.__name__, None)
        real_exec_module(hook, module)

    hook_class.__init__, hook_class.exec_module = start_run, exec_module


def _patch_unittest() -> None:
    loader_class = sys.modules["unittest.loader"].TestLoader
    real_load = loader_class.loadTestsFromModule

    @functools.wraps(real_load)
    def load_current_tests(loader: Any, module: ModuleType, *args: Any, **options: Any) -> Any:
        # Tests that the session holds in its variables are run again with no import.
        if module.__name__ == "__main__" or module.__name__ in _outdated:
            refresh_variables()
        return real_load(loader, module, *args, **options)

    loader_class.loadTestsFromModule = load_current_tests
