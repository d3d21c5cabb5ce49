"""Lets Anvil adjust a library once it has been imported, without importing it."""

import contextlib
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

_callbacks: dict[str, list[Callable[[], object]]] = {}


def after_import(name: str, callback: Callable[[], object]) -> None:
    """Calls `callback` now if the module is loaded, and otherwise when it is. The module must be Python source."""
    if name in sys.modules:
        callback()
        return
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
    _callbacks.setdefault(name, []).append(callback)


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        for callback in _callbacks.pop(self.name, ()):
            # The module may be a version that lacks what is patched, or the user's own module of that name.
            with contextlib.suppress(AttributeError, KeyError):
                callback()


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name in _callbacks else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec
