"""Runs a smolagents `CodeAgent`'s code in an Anvil session."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from smolagents import CodeAgent, MultiStepAgent
from smolagents.agent_types import AgentType
from smolagents.local_python_executor import CodeOutput, InterpreterError, LocalPythonExecutor, PythonExecutor
from smolagents.memory import SystemPromptStep
from smolagents.utils import truncate_content

from . import AnvilError, Client, Denial, Options, Session, SessionLostError, StepResult
from ._files import Files, read_files

if TYPE_CHECKING:
    from typing_extensions import Unpack

# The names that smolagents' own interpreter predefines. They hide no variable or tool.
_MATH_NAMES = "acos asin atan atan2 ceil cos degrees exp floor log radians sin sqrt tan"
_PRELUDE = f"""import math
globals().update({{name: getattr(math, name) for name in {_MATH_NAMES.split()} if name not in globals()}})"""
_STATE_LOST = "The interpreter was restarted: your variables and imports are gone. Files and tools are still there."


class AnvilSandboxExecutor(PythonExecutor):  # type: ignore[misc]
    """Pass it as `CodeAgent(executor=...)`. Tools run in this process, and the code in the jail.

    A managed `CodeAgent` that would run its code in this process gets a jail of its own, with the same options.
    """

    def __init__(
        self,
        socket: str | os.PathLike[str] | None = None,
        *,
        files: Files | None = None,
        max_print_outputs_length: int = 50_000,
        **options: "Unpack[Options]",
    ) -> None:
        self.state: dict[str, Any] = {"_print_outputs": ""}
        self.last_result: StepResult | None = None
        self._socket, self._client, self._options = socket, Client(socket), options
        self._max_log_characters = max_print_outputs_length
        self._files = read_files(files, self._client._daemon, options)
        self._current: Session | None = None
        self._has_prelude = False
        self._untold: list[Denial] = []
        self._tool_names: set[str] = set()
        self._final_answers: list[object] = []
        # The executors that this one has given to managed agents.
        self._managed: list[AnvilSandboxExecutor] = []

    @property
    def files(self) -> dict[str, bytes]:
        """The working directory: the inputs, with all that the agent has changed. It outlasts `cleanup`."""
        return self._current.files if self._current else dict(self._files)

    @property
    def authorized_imports(self) -> list[str]:
        return self._session.imports

    def send_variables(self, variables: dict[str, Any]) -> None:
        self._session.set_variables({name: _plain(value) for name, value in variables.items()})

    def send_tools(self, tools: dict[str, Any]) -> None:
        self._session.remove_tools(self._tool_names - tools.keys())
        self._tool_names = set(tools)
        for name, tool in tools.items():
            self._session.add_tools({name: self._wrap(name, tool)}, ends_step=name == "final_answer")
        # smolagents gives an executor no other way to the agent whose prompt lists the imports.
        agent = sys._getframe(1).f_locals.get("self")
        if isinstance(agent, CodeAgent):
            self._brief(agent)

    def __call__(self, code_action: str) -> CodeOutput:
        self.state["_print_outputs"] = ""
        self._final_answers.clear()
        try:
            result = self.last_result = self._run(code_action)
        except SessionLostError as error:
            self._has_prelude = False
            raise InterpreterError(f"{error}. {_STATE_LOST}") from None
        except AnvilError as error:
            raise InterpreterError(str(error)) from None
        self._has_prelude = not result.state_lost
        logs = self.state["_print_outputs"] = self._logs(result)
        if self._final_answers:
            return CodeOutput(output=self._final_answers[0], logs=logs, is_final_answer=True)
        if not result.ok or result.state_lost:
            raise InterpreterError(self._explain(result))
        return CodeOutput(output=result.value, logs=logs, is_final_answer=False)

    def cleanup(self) -> None:
        """Ends the jail. A later run of the agent gets a fresh one, with the same files."""
        if self._current:
            self._files = self.files
            self._current.close()
        self._current, self._has_prelude = None, False
        self._client.close()
        for executor in self._managed:
            executor.cleanup()

    @property
    def _session(self) -> Session:
        self._current = self._current or self._client.session(self._files, **self._options)
        return self._current

    def _run(self, code: str) -> StepResult:
        if not self._has_prelude:
            # A session's first step is the one that is told of refused capabilities.
            self._untold = self._session.run(_PRELUDE).denials
            self._has_prelude = True
        result = self._session.run(code)
        result.denials[:0], self._untold = self._untold, []
        return result

    def _wrap(self, name: str, tool: Callable[..., Any]) -> Callable[..., Any]:
        executors = [*self._jail_agents(tool, set())]

        def call(*args: Any, **kwargs: Any) -> Any:
            with self._sharing_files(executors):
                result = tool(*args, **kwargs)
            if name != "final_answer":
                return _plain(result)
            self._final_answers.append(result)
            return None

        return call

    def _jail_agents(self, agent: object, seen: set[int]) -> Iterator["AnvilSandboxExecutor"]:
        """Gives an executor to `agent`, or else to the agents that it manages. Each then does the same for its own."""
        if not isinstance(agent, MultiStepAgent) or id(agent) in seen:
            return
        seen.add(id(agent))
        executor = getattr(agent, "python_executor", None)
        if isinstance(executor, LocalPythonExecutor | _ManagedExecutor) and executor not in self._managed:
            characters = agent.max_print_outputs_length or self._max_log_characters
            executor = _ManagedExecutor(self._socket, max_print_outputs_length=characters, **self._options)
            agent.python_executor = executor
            self._managed.append(executor)
        if isinstance(executor, _ManagedExecutor):
            yield executor
        elif not isinstance(executor, AnvilSandboxExecutor):
            for managed in agent.managed_agents.values():
                yield from self._jail_agents(managed, seen)

    @contextlib.contextmanager
    def _sharing_files(self, executors: list["AnvilSandboxExecutor"]) -> Iterator[None]:
        """They get this one's files, and what they write is here from the next step on."""
        for executor in executors:
            executor._session.add_files(_changed(executor.files, self.files))
        before = [executor.files for executor in executors]
        try:
            yield
        finally:
            for executor, files in zip(executors, before, strict=True):
                self._session.add_files(_changed(files, executor.files))

    def _brief(self, agent: CodeAgent) -> None:
        """Edits the prompt, and not `authorized_imports`: a saved agent would reload those into the local executor."""
        facts = [str(self.authorized_imports)]
        facts += [
            f"The capability '{each.name}' is {'granted' if each.granted else 'refused'}: {each.reason}."
            for each in self._session.capabilities
        ]
        template = agent.prompt_templates["system_prompt"].replace("{{authorized_imports}}", " ".join(facts))
        agent.prompt_templates = {**agent.prompt_templates, "system_prompt": template}
        agent.memory.system_prompt = SystemPromptStep(system_prompt=agent.system_prompt)

    def _logs(self, result: StepResult) -> str:
        logs: str = truncate_content(result.stdout + (result.stderr if result.ok else ""), self._max_log_characters)
        notes = [str(denial) for denial in result.denials if result.ok]
        notes += [f"{artifact.change} {artifact.path} ({artifact.size} bytes)" for artifact in result.artifacts]
        told: str = truncate_content("".join(f"[sandbox] {note}\n" for note in notes), self._max_log_characters)
        return logs + ("\n" if told and logs and not logs.endswith("\n") else "") + told

    def _explain(self, result: StepResult) -> str:
        parts = [f"Code execution failed: {result.reason or 'the interpreter exited'}"]
        parts += [*map(str, result.denials), truncate_content(result.stderr, self._max_log_characters).rstrip()]
        parts += [_STATE_LOST] if result.state_lost else []
        return "\n".join(part for part in parts if part)


class _ManagedExecutor(AnvilSandboxExecutor):
    """One that a manager's executor chose, and that the next manager's may replace."""


def _changed(old: dict[str, bytes], new: dict[str, bytes]) -> dict[str, bytes]:
    return {name: content for name, content in new.items() if old.get(name) != content}


def _plain(value: object) -> object:
    return value.to_raw() if isinstance(value, AgentType) else value
