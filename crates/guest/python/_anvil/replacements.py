"""Replaces a built-in function of the standard library with one that is written in Python."""

import functools
import os
from collections.abc import Callable
from types import ModuleType
from typing import Any


class _Replacement(staticmethod):  # type: ignore[type-arg]
    """Like a builtin, and unlike a function, it is not bound when a class stores it. It is pickled by its name."""

    def __reduce__(self) -> str:
        return self.__name__


def replace(module: ModuleType, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """Puts `function` in place of the module's own, under the same name. Returns the replacement."""
    real = getattr(module, name)
    replacement = _Replacement(functools.wraps(real)(function))
    replacement.__module__ = module.__name__
    setattr(module, name, replacement)
    # `shutil` looks in these sets to choose how it copies and removes.
    for functions in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks, os.supports_effective_ids):
        if real in functions:
            functions.add(replacement)
    return replacement
