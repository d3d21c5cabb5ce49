"""Sets up what code that was written for Jupyter expects."""

import builtins
import contextlib
import os
from typing import Any

from . import (
    display,
    figures,
    fonts,
    ipython,
    library_output,
    magic_syntax,
    magics,
    notices,
    step,
    temporary_files,
    user_code,
)


def install() -> None:
    """Runs once, before libraries are preloaded. It imports none of them."""
    vars(builtins).update(
        {
            "display": display.display,
            magic_syntax.SHELL: ipython.SHELL,
            step.KEEP_VALUE: step.keep_value,
            step.SHOW_IF_ASKED: magics.show_if_asked,
        }
    )
    for part in (figures, fonts, ipython, library_output, temporary_files):
        part.install()


def note_directories() -> None:
    user_code.work_directory = os.getcwd()
    user_code.temporary_directory = os.environ["TMPDIR"]
    temporary_files.may_have_changed()


def before_code(source: str, namespace: dict[str, Any]) -> None:
    figures.start_step()
    # As a builtin, `get_ipython` would tell libraries that they are in a notebook. And code that expects a NameError
    # is asking the same question, and has a way to go on without one.
    if "get_ipython" in source and "NameError" not in source:
        namespace.setdefault("get_ipython", ipython.get_ipython)


def take_notices(source: str) -> list[str]:
    # Code that calls nothing saves nothing, and should not wait for the search.
    if "(" in source or "%" in source or "import" in source:
        # The code may have left `os` mocked, or have used up its descriptors.
        with contextlib.suppress(Exception):
            # Moving a file there takes no space.
            if temporary_files.may_have_changed() or any(word in source for word in ("rename", "replace", "move")):
                temporary_files.report_new()
    return notices.take()
