"""Provides `get_ipython()` and the modules of IPython that notebook code imports.

Libraries look for a shell to learn whether they are in a notebook, and would then send output that nothing here can
show. So only the user's own code gets one. If IPython is installed, its own modules are used, with a few changes.
"""

import sys
import types
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from typing import Any

from . import display_objects, magics, shell_commands, user_code
from .import_hooks import after_import


class Shell(magics.Settings):
    def __init__(self) -> None:
        self.config: dict[str, Any] = {}

    @property
    def user_ns(self) -> dict[str, Any]:
        return vars(sys.modules["__main__"])

    def run_line_magic(self, magic_name: str, line: str = "") -> object:
        return magics.run(magic_name, _call(line), is_cell=False)

    def run_cell_magic(self, magic_name: str, line: str, cell: str) -> object:
        return magics.run(magic_name, _call(line, cell), is_cell=True)

    def magic(self, command: str) -> object:
        name, _, line = command.lstrip("%").partition(" ")
        return self.run_line_magic(name, line)

    def getoutput(self, command: str) -> list[str]:
        return shell_commands.run(_call(command).expanded())

    def system(self, command: str) -> None:
        shell_commands.run_and_print(_call(command).expanded())


SHELL = Shell()


def get_ipython() -> Shell | None:
    return SHELL if user_code.is_caller() else None


def _call(arguments: str, body: str = "") -> magics.Call:
    return magics.Call(arguments.strip(), body, user_code.caller() or sys._getframe())


_DISPLAY = {name: getattr(display_objects, name) for name in display_objects.__all__}
_DISPLAY_FUNCTIONS = {
    name: _DISPLAY[name] for name in ("clear_output", "display", "publish_display_data", "update_display")
}
_MODULES: dict[str, dict[str, object]] = {
    "IPython": {"get_ipython": get_ipython, "version_info": (8, 24, 0, ""), "__version__": "8.24.0"},
    "IPython.core": {},
    "IPython.core.display": _DISPLAY,
    "IPython.core.display_functions": _DISPLAY_FUNCTIONS,
    "IPython.core.getipython": {"get_ipython": get_ipython},
    "IPython.core.interactiveshell": {"InteractiveShell": magics.Settings},
    "IPython.display": _DISPLAY,
    "IPython.lib": {},
    "IPython.lib.display": _DISPLAY,
}


def install() -> None:
    # It comes last, so that an installed IPython is found first.
    sys.meta_path.append(_StandIn)
    after_import("IPython.core.getipython", _patch_get_ipython)
    after_import("IPython.core.interactiveshell", _patch_settings)
    for name in ("IPython.core.display_functions", "IPython.core.display"):
        after_import(name, lambda name=name: vars(sys.modules[name]).update(_DISPLAY_FUNCTIONS))  # type: ignore[misc]


def _patch_get_ipython() -> None:
    module = vars(sys.modules["IPython.core.getipython"])
    real_get_ipython = module["get_ipython"]
    module["get_ipython"] = lambda: real_get_ipython() or get_ipython()


def _patch_settings() -> None:
    magics.settings_classes.append(sys.modules["IPython.core.interactiveshell"].InteractiveShell)


class _StandIn:
    """Finds and loads the modules in `_MODULES`."""

    @classmethod
    def find_spec(cls, name: str, _path: Sequence[str] | None, _target: object = None) -> ModuleSpec | None:
        if name == "IPython" and user_code.is_caller():
            return ModuleSpec(name, cls, is_package=True)  # type: ignore[arg-type]
        return None

    @staticmethod
    def create_module(_spec: ModuleSpec) -> None:
        return None

    @classmethod
    def exec_module(cls, package: types.ModuleType) -> None:
        vars(package).update(_MODULES["IPython"])
        for name, contents in _MODULES.items():
            parent, _, child = name.rpartition(".")
            if parent:
                module = sys.modules[name] = types.ModuleType(name)
                vars(module).update(contents, __path__=[], __spec__=ModuleSpec(name, None, is_package=True))
                setattr(sys.modules[parent], child, module)
