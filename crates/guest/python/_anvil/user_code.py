"""Tells the user's files and frames from those of libraries."""

import sys
from types import FrameType

from . import workbench

# Set when the worker starts. None of them ends in a slash.
work_directory = ""
output_directory = ""
temporary_directory = ""


def is_user_path(path: str) -> bool:
    # The interpreter itself may be installed below /tmp.
    return (
        bool(work_directory)
        and f"{path}/".startswith((f"{work_directory}/", f"{temporary_directory}/"))
        and not path.startswith((f"{sys.prefix}/lib", f"{sys.base_prefix}/lib", f"{workbench.venv}/lib"))
    )


def caller() -> FrameType | None:
    """The innermost frame that is neither Anvil's nor the import system's."""
    frame: FrameType | None = sys._getframe(1)
    while frame and str(frame.f_globals.get("__name__")).startswith(("_anvil.", "importlib", "_frozen_importlib")):
        frame = frame.f_back
    return frame


def is_caller() -> bool:
    """Whether the user's own code, and not a library, has called into Anvil."""
    frame = caller()
    return frame is not None and is_user_path(frame.f_code.co_filename)
