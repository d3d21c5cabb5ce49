"""Runs the code of a Google ADK agent in an Anvil jail."""

import base64
import mimetypes
import re
from typing import TYPE_CHECKING

from google.adk.agents.invocation_context import InvocationContext
from google.adk.code_executors import BaseCodeExecutor
from google.adk.code_executors.code_execution_utils import CodeExecutionInput, CodeExecutionResult, File
from google.adk.sessions import Session as AdkSession
from pydantic import Field

from ._adapter import Adapter, AdapterOptions, Jail, Jails, StepFailedError
from ._files import Files
from ._session import Session

if TYPE_CHECKING:
    from typing_extensions import Unpack

# The code chooses its files' names. ADK shares an artifact named `user:…` among all of a user's sessions, reads a
# backslash as a separator, and strips spaces. Its file service fails on two names that it uses itself.
_UNSAFE_ARTIFACT_NAME = re.compile(r"[:\\\x00-\x1f]|(^|/)\s|\s(/|$)|(^|/)(metadata\.json|versions)[ .]*(/|$)", re.I)


class _AdkJail(Jail):
    def __init__(self, session: Session, options: AdapterOptions) -> None:
        super().__init__(session, options)
        self._received: dict[str, str | bytes] = {}

    def add_input_files(self, files: list[File]) -> None:
        """ADK passes every input file with every step. Sending one again would undo the code's changes to it."""
        for file in files:
            if self._received.get(file.name) != file.content:
                content = base64.b64decode(file.content) if isinstance(file.content, str) else file.content
                self.session.add_files({file.name: content})
                self._received[file.name] = file.content


class AnvilCodeExecutor(Adapter, BaseCodeExecutor):  # type: ignore[misc]
    """Gives each ADK session a jail of its own, with copies of `files`. Pass it as `Agent(code_executor=...)`."""

    stateful: bool = Field(default=True, frozen=True)
    _jails: Jails[_AdkJail]

    def __init__(
        self,
        files: Files | None = None,
        *,
        optimize_data_file: bool = False,
        error_retry_attempts: int = 2,
        **options: "Unpack[AdapterOptions]",
    ) -> None:
        super().__init__(optimize_data_file=optimize_data_file, error_retry_attempts=error_retry_attempts)
        self._jails = Jails(_AdkJail, files, options)

    def execute_code(
        self, invocation_context: InvocationContext, code_execution_input: CodeExecutionInput
    ) -> CodeExecutionResult:
        """Runs one step. ADK shows the model only stderr if there is any, so each result has one text."""
        jail = self._jails.get_or_create(_key(invocation_context.session))
        jail.add_input_files(code_execution_input.input_files)
        try:
            result = jail.run_code(code_execution_input.code, self.timeout_seconds)
        except StepFailedError as error:
            return CodeExecutionResult(stderr=str(error), exit_code=1)
        text, output_files = result.for_model(), []
        # Without an artifact service, ADK fails on any output file.
        if invocation_context.artifact_service is not None:
            output_files = [
                File(name, content, mimetypes.guess_type(name)[0] or "application/octet-stream")
                for name, content in result.files.items()
                if not _UNSAFE_ARTIFACT_NAME.search(name)
            ]
            if skipped := len(result.files) - len(output_files):
                text += f"note: {skipped} of the files did not become artifacts, because ADK reserves their names\n"
        return CodeExecutionResult(stdout=text, output_files=output_files, exit_code=0)

    def close_session(self, session: AdkSession) -> None:
        """Ends the jail of one ADK session, and stores its work if a file has changed."""
        self._jails.close(_key(session))


def _key(session: AdkSession) -> tuple[str, str, str]:
    """A session's id is unique only for one user of one app."""
    return session.app_name, session.user_id, session.id
