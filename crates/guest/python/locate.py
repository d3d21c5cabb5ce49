"""Prints, as JSON, the smallest set of paths that a jail must see to run this interpreter. `Interpreter` reads it."""

import sys

if sys.version_info < (3, 10) or sys.implementation.name != "cpython":
    sys.exit("Anvil needs CPython 3.10 or later, and this is " + sys.version.split()[0])

import json
import pkgutil
import sysconfig
from pathlib import Path


def installation_paths() -> list[Path]:
    """The interpreter and its libraries. A prefix may be a home or project directory, so it is not listed whole."""
    paths = [Path(sys.executable), Path(getattr(sys, "_base_executable", sys.executable))]
    for prefix in map(Path, {sys.prefix, sys.exec_prefix, sys.base_prefix, sys.base_exec_prefix}):
        parts = ["lib", "lib64", "pyvenv.cfg"]
        if sysconfig.get_config_var("PYTHONFRAMEWORK"):
            parts += [sysconfig.get_config_var("PYTHONFRAMEWORK"), "Resources", "bin"]
        if (prefix / "conda-meta").is_dir():
            parts += ["share", "fonts", "ssl"]
        paths += [prefix / part for part in parts]
    paths += [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]
    # A venv finds its base interpreter by this exact path, which may pass through symbolic links.
    home = getattr(sys, "_home", None)
    if home:
        paths.append(Path(home, Path(sys.executable).resolve().name))
    return paths


def programs() -> list[Path]:
    """The files that start-up executes. On macOS, a framework's launcher executes a second one in its app bundle."""
    bundled = Path(sys.base_prefix, "Resources").glob("*.app/Contents/MacOS/*")
    return sorted({path.resolve() for path in (Path(sys.executable), *bundled)})


def importable_paths(directory: Path) -> list[Path]:
    """The modules and packages in a project directory. Its other files are left out, because they may hold secrets."""
    files = [path for pattern in ("*.py", "*.so", "*.egg-info", "*.dist-info") for path in directory.glob(pattern)]
    packages = [path.parent for pattern in ("*/__init__.py", "*/*/__init__.py") for path in directory.glob(pattern)]
    return files + [path for path in packages if all(part.isidentifier() for part in path.relative_to(directory).parts)]


def editable_packages() -> list[Path]:
    """The editable packages that setuptools provides through an import hook, and not through `sys.path`."""
    finders = [module for name, module in sys.modules.items() if name.startswith("__editable__")]
    locations = [location for finder in finders for location in getattr(finder, "MAPPING", {}).values()]
    return [Path(location + suffix) for location in locations for suffix in ("", ".py")]


def modules() -> set[str]:
    """The top-level names that can be imported, except those that only an import hook provides."""
    names = {module.name for module in pkgutil.iter_modules()} | set(sys.builtin_module_names)
    # Namespace packages.
    names |= {entry.name for entry in Path(sysconfig.get_path("purelib")).glob("*/") if entry.is_dir()}
    return {name for name in names if name.isidentifier()}


def main() -> None:
    readable = installation_paths() + editable_packages()
    listable = []
    for entry in map(Path, sys.path):
        if any(entry.is_relative_to(root) for root in readable):
            continue
        if entry.name in ("site-packages", "dist-packages") or not entry.is_dir():
            readable.append(entry)
        else:
            readable += importable_paths(entry)
            listable.append(entry)
    report = {
        "executable": sys.executable,
        "programs": [str(path) for path in programs()],
        "version": sys.version.split()[0],
        "modules": list(modules()),
        "standard_modules": list(sys.stdlib_module_names),
        "readable": [str(path) for path in readable if path.is_absolute()],
        "listable": [str(path) for path in listable if path.is_absolute()],
        "import_path": [str(path) for path in (*map(Path, sys.path), *editable_packages()) if path.is_absolute()],
        "scripts_directory": sysconfig.get_path("scripts"),
        "include_directory": sysconfig.get_path("include"),
    }
    # The line break separates the report from anything that start-up code has printed.
    print("\n" + json.dumps(report))


main()
