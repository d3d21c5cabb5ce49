"""The client's record of a session's files: what it was given, what the steps did, and what is still to be sent."""

import os
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import NamedTuple

from . import _sandbox_pb2 as pb
from ._files import InputFiles
from ._results import StepResult

# Dropping the output of a smaller step would save too little to be worth the time.
_SMALL_STEP_BYTES = 4096


class Upload(NamedTuple):
    content: bytes
    # For an input, the path that it was read from, or "" if there is none. None for a file that is no input.
    origin: str | None = None


Uploads = dict[str, Upload]


class _Step(NamedTuple):
    """A `SavedStep`. The message itself takes long enough to build that it would slow a short step."""

    code: str = ""
    argv: tuple[str, ...] = ()
    encoded_result: bytes = b""
    edited_path: str = ""

    def as_message(self) -> pb.SavedStep:
        result = None if self.edited_path else pb.RunResult.FromString(self.encoded_result)
        return pb.SavedStep(code=self.code, argv=self.argv, result=result, edited_path=self.edited_path)

    def without_output(self) -> "_Step":
        result = pb.RunResult.FromString(self.encoded_result)
        result.stdout = result.stderr = b""
        result.ClearField("for_model")
        return self._replace(encoded_result=result.SerializeToString())


def normalize(name: str) -> str:
    """The name as the daemon reports it, such as `a/b` for `./a//b`."""
    return PurePosixPath(name).as_posix()


def _current_directory() -> str:
    """If it has been deleted, the session must still work, and its new files need another place."""
    try:
        return os.getcwd()
    except FileNotFoundError:
        return os.path.expanduser("~")


@dataclass
class SessionFiles:
    """All that it takes to set up a fresh jail, and to store the session as a run."""

    in_jail: dict[str, bytes] = field(default_factory=dict)
    unsent: Uploads = field(default_factory=dict)
    inputs: Uploads = field(default_factory=dict)
    directories: dict[str, str] = field(default_factory=dict)
    steps: list[_Step] = field(default_factory=list)
    # The position of the last step that ran, if it has a large result.
    large_step: int | None = None
    start: str = field(default_factory=_current_directory)
    # Where an agent framework keeps records of its own, each with a final slash. New files there are not changes.
    scratch_directories: tuple[str, ...] = ()

    def copy(self) -> "SessionFiles":
        """The contents themselves are shared."""
        fields = {name: value.copy() for name, value in vars(self).items() if isinstance(value, dict | list)}
        return replace(self, **fields)  # type: ignore[arg-type]

    def current(self) -> dict[str, bytes]:
        """The files as the next step will find them."""
        return self.in_jail | _contents(self.unsent)

    def has_changes(self) -> bool:
        return self._without_scratch() != _contents(self._all_inputs())

    def add_inputs(self, files: InputFiles) -> None:
        self.unsent |= {normalize(name): Upload(files[name], files.origins.get(name, "")) for name in files}
        self.directories |= files.listing.directories

    def resend_all(self) -> None:
        self.unsent = {name: Upload(content) for name, content in self.in_jail.items()} | self.unsent

    def note_sent(self, sent: Uploads, taken: int | None = None) -> None:
        """The daemon takes files in order until one is invalid. That one is dropped, and those after it stay unsent."""
        for index, (name, upload) in enumerate(sent.items()):
            if taken is not None and index > taken:
                return
            # The caller may have added a newer version in the meantime.
            if self.unsent.get(name) is upload:
                del self.unsent[name]
            if index == taken:
                return
            if upload.origin is not None:
                if name in self.in_jail:
                    self.note_edit(name)
                self.inputs[name] = upload
            self.in_jail[name] = upload.content

    def note_changes(self, result: StepResult) -> None:
        # Files that exceeded the disk limit are not kept, because they would not fit the next jail either.
        if not (result.outcome == "disk_limit" and result.state_lost):
            self.in_jail |= result.files
            for path in result.deleted:
                self.in_jail.pop(path, None)

    def note_step(self, step: pb.Step, result: pb.RunResult, is_internal: bool) -> None:
        if is_internal:
            changed = [*(artifact.path for artifact in result.artifacts), *result.deleted]
            # A step that failed is always listed if it changed a file, so that the file counts as unfinished.
            if result.outcome == pb.OUTCOME_OK or not changed:
                for path in changed:
                    self.note_edit(path)
                return
        # Only the last step's output is stored, and a long session should not hold all the others'.
        if self.large_step is not None:
            self.steps[self.large_step] = self.steps[self.large_step].without_output()
        encoded = result.SerializeToString()
        self.large_step = len(self.steps) if len(encoded) > _SMALL_STEP_BYTES else None
        self.steps.append(_Step(step.code, () if step.code else tuple(step.command.argv), encoded))

    def note_edit(self, path: str) -> None:
        self.steps.append(_Step(edited_path=path))

    def note_deleted(self, path: str) -> None:
        self.in_jail = {
            name: data for name, data in self.in_jail.items() if not PurePosixPath(name).is_relative_to(path)
        }
        self.note_edit(path)

    def as_saved_session(self, profile: str) -> pb.SavedSession:
        inputs, current = self._all_inputs(), self._without_scratch()
        originals = _contents(inputs)
        return pb.SavedSession(
            profile=profile,
            inputs=[
                pb.SavedInput(file=pb.File(path=name, content=content), origin=origin)
                for name, (content, origin) in inputs.items()
            ],
            directories=[pb.SavedDirectory(name=name, origin=origin) for name, origin in self.directories.items()],
            start=self.start,
            steps=[step.as_message() for step in self.steps],
            outputs=[pb.File(path=name, content=data) for name, data in current.items() if data != originals.get(name)],
            deleted=inputs.keys() - current.keys(),
        )

    def _without_scratch(self) -> dict[str, bytes]:
        inputs, files = self._all_inputs(), self.current().items()
        return {name: data for name, data in files if name in inputs or not name.startswith(self.scratch_directories)}

    def _all_inputs(self) -> Uploads:
        return self.inputs | {name: upload for name, upload in self.unsent.items() if upload.origin is not None}


def _contents(uploads: Uploads) -> dict[str, bytes]:
    return {name: upload.content for name, upload in uploads.items()}
