"""Runs `!command`. In a jail that cannot start a process only pip's commands work, and they install nothing."""

import importlib.util
import os
import re
import shlex
import sys

from . import workbench

_INSTALLERS = ("pip", "pip3", "conda", "mamba")
_OPTIONS_WITH_A_VALUE = {
    *("-i", "--index-url", "--extra-index-url", "-f", "--find-links", "-c", "--channel", "--trusted-host", "-t"),
    *("--target", "--upgrade-strategy", "--progress-bar", "--no-binary", "--only-binary", "--root-user-action"),
}
# What to write in place of a command.
_IN_PYTHON = {
    "ls": "%ls or os.listdir()",
    "pwd": "%pwd or os.getcwd()",
    "cd": "%cd or os.chdir()",
    "echo": "print()",
    "mkdir": "os.makedirs()",
    "cp": "shutil.copy()",
    "mv": "shutil.move()",
    "rm": "os.remove() or shutil.rmtree()",
    "find": "pathlib.Path.rglob()",
    "tar": "tarfile",
    "pytest": "pytest.main()",
    **dict.fromkeys(("cat", "head", "tail", "wc", "grep"), "open() to read the file"),
    **dict.fromkeys(("zip", "unzip"), "zipfile"),
    **dict.fromkeys(("python", "python3"), "%run FILE or %run -m MODULE"),
    **dict.fromkeys(("curl", "wget"), "an input file, or urllib.request if the network is granted"),
}


class UsageError(Exception):
    """A magic or a shell command that cannot run here. The message says what to do instead."""

    __module__ = "builtins"


def split(arguments: str) -> list[str]:
    try:
        return shlex.split(arguments, comments=True)
    except ValueError:
        return arguments.split()


def run(script: str) -> list[str]:
    """Returns the lines of output."""
    if workbench.venv:
        return _run_in_shell(script, captures=True)
    commands = re.split(r"&&|\n", script.replace("\\\n", " "))
    return [line for command in commands for line in _run_command(command)]


def run_and_print(script: str) -> None:
    for line in _run_in_shell(script, captures=False) if workbench.venv else run(script):
        print(line)


def _run_in_shell(script: str, *, captures: bool) -> list[str]:
    """As in a notebook, a command that fails raises nothing."""
    import subprocess

    sys.stdout.flush()
    shell = "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"
    stdout, stderr = (subprocess.PIPE, subprocess.STDOUT) if captures else (None, None)
    output = subprocess.run([shell, "-c", script], stdout=stdout, stderr=stderr, errors="replace", check=False).stdout
    workbench.find_new_packages()
    return output.splitlines() if output else []


def _run_command(command: str) -> list[str]:
    # Output is neither redirected nor piped, except through `grep`.
    command, *pipeline = re.split(r"\s(?:\||[12&]?>)", command)
    words = split(command)
    if not words:
        return []
    program = words[0].rpartition("/")[2]
    if program == "uv" or (program.startswith(("python", "{sys.executable}")) and words[1:3] == ["-m", "pip"]):
        words = words[1 if program == "uv" else 2 :]
        program = words[0] if words else program
    action, *arguments = [word for word in words[1:] if word not in ("-q", "-qq", "--quiet")] or [""]
    if program in _INSTALLERS and action in ("install", "show"):
        lines = _check_installed(_requirements(arguments))
        return [] if pipeline or len(arguments) + 2 < len(words) else lines
    if program in _INSTALLERS and action in ("list", "freeze"):
        return _list_installed([split(stage) for stage in pipeline])
    instead = _IN_PYTHON.get(program, "Python's own functions")
    if program in _INSTALLERS:
        instead = "the packages that are installed, or have them changed with `anvil env`"
    raise UsageError(f"`!{program[:60]}` cannot run, because no process can be started here. Use {instead} instead.")


def _requirements(arguments: list[str]) -> list[str]:
    requirements = []
    words = iter(arguments)
    for word in words:
        if word in ("-r", "--requirement"):
            with open(next(words, "")) as file:
                requirements += _requirements([each for line in file for each in split(line.partition(";")[0])[:1]])
        elif word in _OPTIONS_WITH_A_VALUE:
            next(words, None)
        elif not word.startswith("-"):
            requirements.append(word)
    return requirements


def _check_installed(requirements: list[str]) -> list[str]:
    names = [re.split(r"[\[<>=!~;\s]", requirement)[0] for requirement in requirements]
    versions = {name: _installed_version(name) for name in names if name}
    if missing := " ".join(name for name, version in versions.items() if version is None):
        raise UsageError(
            f"not installed: {missing}. Code cannot install packages here. Use another library, or ask the user to "
            f"run `anvil env add {missing}`."
        )
    return [f"Already installed: {name} {version}".rstrip() for name, version in versions.items()]


def _installed_version(name: str) -> str | None:
    from importlib import metadata

    try:
        return metadata.version(name)
    except (metadata.PackageNotFoundError, ValueError):
        # Code often gives a module's name, such as `sklearn` or `sqlite3`. IPython has a stand-in.
        module = name.replace("-", "_")
        spec = importlib.util.find_spec(module) if module.isidentifier() and module not in sys.modules else None
        # A spec with no origin is only a directory of that name.
        return "" if (spec and spec.origin) or module in sys.modules or name.lower() in ("ipython", "pip") else None


def _list_installed(pipeline: list[list[str]]) -> list[str]:
    from importlib import metadata

    lines = sorted({f"{each.metadata['Name']}=={each.version}" for each in metadata.distributions()}, key=str.lower)
    for words in pipeline:
        if words[:1] == ["grep"]:
            lines = [line for line in lines if re.search(words[-1].replace("\\|", "|"), line, re.IGNORECASE)]
    return lines
