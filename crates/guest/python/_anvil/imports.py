"""Applies the profile's import list to the user's own code.

This wraps the import functions, because importing a module that is already loaded raises no audit event.
"""

import builtins
import functools
import importlib
import os
import sys
from types import CodeType, FrameType, ModuleType
from typing import Any

from .refusal import Refuser, is_generated


class ImportGuard:
    def __init__(self, plan: dict[str, Any], refuser: Refuser) -> None:
        self._entries: dict[str, str | None] = plan["imports"]["entries"]
        self._otherwise: str | None = plan["imports"]["otherwise"]
        self._offline_members: dict[str, list[str]] = plan["imports"]["offline_members"]
        # The top-level packages in which at least one module is refused.
        self._restricted_packages = {name.partition(".")[0] for name, rule in self._entries.items() if rule}
        self._work_directory: str = plan["roots"]["layout"]["work"]
        self._refuser = refuser

    def install(self) -> None:
        real_import, real_import_module = builtins.__import__, importlib.import_module

        def guarded_import(
            name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
        ) -> Any:
            # An import made by C code seems to come from the running frame, which may be the user's. Such an import
            # always has an empty list as its `fromlist`, and is not checked.
            if level == 0 and self._may_be_refused(name) and not (fromlist == [] and globals is not None):
                self._check([f"{name}.{member}" for member in fromlist or ()] or [name], sys._getframe(1))
            return real_import(name, globals, locals, fromlist, level)

        def import_module(name: str, package: str | None = None) -> ModuleType:
            if self._may_be_refused(name) and not name.startswith("."):
                self._check([name], sys._getframe(1))
            return real_import_module(name, package)

        for guard in (guarded_import, import_module):
            # When `warnings` looks for the line to blame, it skips frames with importlib._bootstrap in their file name.
            guard.__code__ = guard.__code__.replace(co_filename="<anvil importlib._bootstrap>")
        builtins.__import__ = importlib.__import__ = functools.wraps(real_import)(guarded_import)
        importlib.import_module = functools.wraps(real_import_module)(import_module)

    def _may_be_refused(self, name: object) -> bool:
        """A quick test that spares most imports the walk up the stack."""
        return isinstance(name, str) and (
            self._otherwise is not None or name.partition(".")[0] in self._restricted_packages
        )

    def _check(self, names: list[str], frame: FrameType | None) -> None:
        """Refuses the import of `names` if it breaks a rule and `frame` is the user's code."""
        while frame and is_generated(frame) and not frame.f_code.co_filename.startswith("<anvil "):
            frame = frame.f_back
        if frame and self._refuser.is_user_code(frame):
            for name in names:
                rule, package = self._broken_rule(name)
                if rule and not _mentions(frame.f_code, self._offline_members.get(package, [])):
                    self._refuser.refuse(rule, package)

    def _broken_rule(self, name: str) -> tuple[str | None, str]:
        """Returns the rule that importing `name` breaks, if any, and the part of the name that decided it.

        This follows `ImportTable::check` in the policy crate, but also allows modules in the working directory.
        """
        while name not in self._entries and "." in name:
            name = name.rpartition(".")[0]
        if name in self._entries:
            return self._entries[name], name
        is_local = any(os.path.exists(f"{self._work_directory}/{name}{suffix}") for suffix in (".py", ""))
        return None if is_local else self._otherwise, name


def _mentions(code: CodeType, names: list[str]) -> bool:
    """Whether `code`, or a function in it, uses one of `names`. If it also connects, the hook refuses that."""
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return any(name in code.co_names for name in names) or any(_mentions(each, names) for each in inner)
