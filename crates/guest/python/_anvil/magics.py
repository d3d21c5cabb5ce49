"""The magics, such as `%time` and `%%writefile`."""

import contextlib
import functools
import glob
import inspect
import io
import linecache
import os
import re
import sys
import types
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from . import display, display_objects, figures, reloading, shell_commands, step, timing, user_code, values
from .shell_commands import UsageError

_SUMMARY_CHARACTERS = 60


class Settings:
    """What code can configure. It is also the stand-in for IPython's `InteractiveShell`."""

    ast_node_interactivity = "last_expr"


# An installed IPython adds its own class.
settings_classes: list[Any] = [Settings]


@dataclass
class Call:
    """One use of a magic."""

    arguments: str
    # The rest of the cell, for a cell magic.
    body: str
    frame: types.FrameType

    @functools.cached_property
    def namespace(self) -> dict[str, Any]:
        """Within a function this is a copy, because its variables cannot be assigned from outside."""
        frame = self.frame
        return frame.f_globals if frame.f_locals is frame.f_globals else {**frame.f_globals, **frame.f_locals}

    def expanded(self) -> str:
        """The arguments, with the values of `$name` and `{name}` filled in."""

        def value(match: re.Match[str]) -> str:
            first, *attributes = (match[1] or match[2]).split(".")
            with contextlib.suppress(KeyError, AttributeError):
                return str(functools.reduce(getattr, attributes, self.namespace[first]))
            return match[0]

        return re.sub(r"\$(\w+)|\$?\{([\w.]+)\}", value, self.arguments)

    def words(self) -> list[str]:
        return shell_commands.split(self.expanded())

    def operands(self) -> list[str]:
        return [os.path.expanduser(word) for word in self.words() if not word.startswith("-")]

    def run_code(self, code: str) -> object:
        """Runs the body, or else `code`, under its own line numbers. Returns the value that a notebook would show."""
        path, line = self.frame.f_code.co_filename, self.frame.f_lineno
        column = 0 if self.body else max(linecache.getline(path, line).find(code.partition("\n")[0]), 0)
        source = "\n" * line + self.body if self.body else "\n" * (line - 1) + code
        last = step.run(source, path, self.namespace, column=column)
        return last.value if last.is_shown else None


class CapturedOutput:
    def __init__(self, stdout: str, stderr: str) -> None:
        self.stdout, self.stderr = stdout, stderr
        # What was displayed is in `stdout`.
        self.outputs: list[object] = []

    def show(self) -> None:
        sys.stdout.write(self.stdout)
        sys.stderr.write(self.stderr)

    __call__ = show

    def __str__(self) -> str:
        return self.stdout


def run(name: str, call: Call, *, is_cell: bool) -> object:
    table, prefix = (_CELL_MAGICS, "%%") if is_cell else (_LINE_MAGICS, "%")
    if name not in table:
        known = " ".join(prefix + each for each, magic in table.items() if magic is not _ignore)
        raise UsageError(f"{prefix}{name[:30]} is not available here. Write it in plain Python, or use one of: {known}")
    return table[name](call)


def show_if_asked(value: object) -> None:
    if value is not None and any(each.ast_node_interactivity == "all" for each in settings_classes):
        display.display(value)


def _ignore(_call: Call) -> None:
    """For magics that only configure a notebook's interface."""


def _config(call: Call) -> None:
    if match := re.search(r"ast_node_interactivity\s*=\s*\W?(\w+)", call.arguments):
        Settings.ast_node_interactivity = match[1]


def _load_ext(call: Call) -> None:
    for name in call.operands():
        if name != "autoreload":
            raise UsageError(f"the extension {name[:60]} is not available here. Import a library and call it instead.")


def _autoreload(call: Call) -> None:
    mode = "".join(call.operands()[:1])
    reloading.install()
    if mode in ("", "now"):
        reloading.refresh_variables()
    else:
        reloading.is_automatic = mode not in ("0", "off")


def _time(call: Call) -> object:
    with timing.timed():
        return call.run_code(call.arguments)


def _prun(call: Call) -> None:
    with timing.profiled():
        call.run_code(_take_options(call.arguments, "ls", "qr")[1])


def _timeit(call: Call) -> object:
    options, code = _take_options(call.arguments, "nrp", "oqct")
    statement, setup = (call.body, code) if call.body else (code, "")
    result = timing.repeat(statement, setup, call.namespace, int(options.get("n", 0)), int(options.get("r", 0)))
    if "q" not in options:
        print(result)
    return result if "o" in options else None


def _take_options(arguments: str, with_value: str, flags: str) -> tuple[dict[str, str], str]:
    """Splits options such as `-n 10 -o` from the code after them."""
    options: dict[str, str] = {}
    while match := re.match(rf"-(?:([{with_value}])\s*(\w+)|([{flags}]+))(?:\s+|$)", arguments):
        options |= {match[1]: match[2]} if match[1] else dict.fromkeys(match[3], "")
        arguments = arguments[match.end() :]
    return options, arguments


def _capture(call: Call) -> None:
    stdout, stderr = io.StringIO(), io.StringIO()
    try:
        with (
            contextlib.redirect_stdout(sys.stdout if "--no-stdout" in call.words() else stdout),
            contextlib.redirect_stderr(sys.stderr if "--no-stderr" in call.words() else stderr),
        ):
            if (value := call.run_code("")) is not None:
                display.display(value)
    finally:
        for name in call.operands():
            call.namespace[name] = CapturedOutput(stdout.getvalue(), stderr.getvalue())


def _writefile(call: Call) -> None:
    if len(paths := call.operands()) != 1:
        raise UsageError("%%writefile takes the name of one file, as in `%%writefile util.py`.")
    appends = not {"-a", "--append"}.isdisjoint(call.words())
    action = "Writing" if not os.path.exists(paths[0]) else "Appending to" if appends else "Overwriting"
    with open(paths[0], "a" if appends else "w", encoding="utf-8") as file:
        file.write(call.body)
    print(action, paths[0])


def _run(call: Call) -> None:
    import runpy

    words = call.words()
    options = {words.pop(0) for word in words[:2] if word in ("-i", "-m", "-t") and word == words[0]}
    if not words:
        raise UsageError("%run takes a file, as in `%run main.py`, or a module, as in `%run -m unittest`.")
    initial = call.namespace if "-i" in options else None
    saved_argv, sys.argv = sys.argv, words
    try:
        if "-m" in options:
            defined = runpy.run_module(words[0], initial, "__main__", alter_sys=True)
        else:
            path = os.path.abspath(words[0] if os.path.exists(words[0]) else f"{words[0].removesuffix('.py')}.py")
            linecache.cache.pop(path, None)
            # The script may import the modules beside it.
            if os.path.dirname(path) not in sys.path:
                sys.path.append(os.path.dirname(path))
            defined = runpy.run_path(path, initial, "__main__")
        call.namespace.update({name: value for name, value in defined.items() if not name.startswith("__")})
    except SystemExit as request:
        if request.code:
            raise
    finally:
        sys.argv = saved_argv


def _cd(call: Call) -> None:
    os.chdir(" ".join(call.operands()) or user_code.work_directory)
    if "-q" not in call.words():
        print(os.getcwd())


def _ls(call: Call) -> None:
    flags = "".join(word for word in call.words() if word.startswith("-"))
    for pattern in call.operands() or ["."]:
        for path in sorted(glob.glob(pattern)) or [pattern]:
            directory, names = ("", [path]) if os.path.isfile(path) else (path, sorted(os.listdir(path)))
            for name in (name for name in names if "a" in flags or not (directory and name.startswith("."))):
                entry = os.path.join(directory, name)
                size = f"{os.lstat(entry).st_size:>10} " if "l" in flags else ""
                print(size + name + "/" * os.path.isdir(entry))


def _mkdir(call: Call) -> None:
    for path in call.operands():
        os.makedirs(path, exist_ok="-p" in call.words())


def _cat(call: Call) -> None:
    for path in call.operands():
        with open(path, errors="replace") as file:
            print(file.read(), end="")


def _env(call: Call) -> object:
    name, *value = re.split(r"\s*=\s*|\s+", call.expanded(), maxsplit=1)
    if value:
        os.environ[name] = value[0]
        print(f"env: {name}={value[0]}")
        return None
    if name and name not in os.environ:
        raise UsageError(f"the environment has no variable {name[:60]}.")
    return os.environ[name] if name else dict(os.environ)


def _variables(call: Call) -> list[str]:
    """The names that the code has defined, which leaves out tools. The operands, if any, are the types to list."""
    kinds = call.operands()
    return sorted(
        name
        for name, value in call.namespace.items()
        if not (name.startswith("_") or _is_from_anvil(value)) and (not kinds or type(value).__name__ in kinds)
    )


def _is_from_anvil(value: object) -> bool:
    return isinstance(value, types.FunctionType) and value.__module__ in ("_anvil.tools", "_anvil.ipython")


def _who(call: Call) -> None:
    print("\t".join(_variables(call)) or "Interactive namespace is empty.")


def _whos(call: Call) -> None:
    print(f"{'Variable':<16} {'Type':<12} Data/Info")
    for name in _variables(call):
        value = call.namespace[name]
        shape = getattr(value, "shape", None)
        summary = f"shape {shape}" if isinstance(shape, tuple) and shape else " ".join(values.describe(value).split())
        print(f"{name:<16} {type(value).__name__:<12} {summary[:_SUMMARY_CHARACTERS]}")


def _reset(call: Call) -> None:
    # Operands such as `out` name parts of a notebook's history, which is not kept here.
    for name, value in [] if call.operands() else list(call.namespace.items()):
        if not (name.startswith("__") or _is_from_anvil(value)):
            del call.namespace[name]


def _pinfo(call: Call) -> None:
    first, *attributes = call.arguments.split(".")
    try:
        value = functools.reduce(getattr, attributes, (call.frame.f_builtins | call.namespace)[first])
    except (KeyError, AttributeError):
        print(f"Object `{call.arguments}` not found.")
        return
    with contextlib.suppress(TypeError, ValueError):
        print(f"Signature: {call.arguments}{inspect.signature(value)}")
    print(f"Type: {type(value).__name__}\nDocstring:\n{inspect.getdoc(value) or '<no docstring>'}")


def _shell(call: Call, program: str = "") -> None:
    shell_commands.run_and_print(call.body or f"{program} {call.expanded()}")


_LINE_MAGICS: dict[str, Callable[[Call], object]] = {
    "autoreload": _autoreload,
    "cat": _cat,
    "cd": _cd,
    "conda": lambda call: _shell(call, "conda"),
    "config": _config,
    "env": _env,
    "load_ext": _load_ext,
    "ls": _ls,
    "matplotlib": lambda _: figures.use_inline_mode(),
    "mkdir": _mkdir,
    "pinfo": _pinfo,
    "pip": lambda call: _shell(call, "pip"),
    "pip3": lambda call: _shell(call, "pip"),
    "prun": _prun,
    "pwd": lambda _: os.getcwd(),
    "reload_ext": _load_ext,
    "reset": _reset,
    "run": _run,
    "set_env": _env,
    "time": _time,
    "timeit": _timeit,
    "who": _who,
    "who_ls": _variables,
    "whos": _whos,
    **dict.fromkeys(("aimport", "autoawait", "autosave", "clear", "colors", "pdb", "precision", "xmode"), _ignore),
}
_CELL_MAGICS: dict[str, Callable[[Call], object]] = {
    "bash": _shell,
    "capture": _capture,
    "file": _writefile,
    "html": lambda call: display.display(display_objects.HTML(call.body)),
    "latex": lambda call: print(call.body),
    "markdown": lambda call: print(call.body),
    "prun": _prun,
    "sh": _shell,
    "time": _time,
    "timeit": _timeit,
    "writefile": _writefile,
}
