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

from . import AnvilError, Client, Options, Session, SessionLostError, StepResult
from ._adapter import STATE_LOST, Jail
from ._files import Files
from ._options import Rollback

if TYPE_CHECKING:
    from typing_extensions import Unpack

# smolagents' own interpreter predefines these names, so models expect them. The prelude defines them in the jail,
# except where a variable or tool already has the name.
_MATH_NAMES = "acos asin atan atan2 ceil cos degrees exp floor log radians sin sqrt tan"
_PRELUDE = f"""import math
globals().update({{name: getattr(math, name) for name in {_MATH_NAMES.split()} if name not in globals()}})"""


class AnvilSandboxExecutor(PythonExecutor):  # type: ignore[misc]
    """A smolagents executor that runs the agent's code in a jail. Pass it as `CodeAgent(executor=...)`.

    Tools still run in this process. A managed `CodeAgent` that uses smolagents' local executor is given a jail of its
    own, with the same options.
    """

    def __init__(
        self,
        socket: str | os.PathLike[str] | None = None,
        *,
        files: Files | None = None,
        max_print_outputs_length: int = 50_000,
        rollback: Rollback = "killed",
        **options: "Unpack[Options]",
    ) -> None:
        self.state: dict[str, Any] = {"_print_outputs": ""}
        self.last_result: StepResult | None = None
        self._socket = socket
        self._client = Client(socket)
        self._options = options
        self._rollback = rollback
        self._max_log_characters = max_print_outputs_length
        self._jail = Jail(self._new_session(files), {})
        self.run_ids: list[str] = []
        self._has_prelude = False
        self._earlier_report = ""
        self._tool_names: set[str] = set()
        self._final_answers: list[object] = []
        # The executors that this one has given to managed agents.
        self._managed_executors: list[AnvilSandboxExecutor] = []

    @property
    def files(self) -> dict[str, bytes]:
        """The files in the working directory, including the agent's changes. Still available after `cleanup`."""
        return self._session.files

    @property
    def authorized_imports(self) -> list[str]:
        """The modules that the code may import: those that are both allowed and installed."""
        return self._session.imports

    def send_variables(self, variables: dict[str, Any]) -> None:
        """Copies `variables` into the jail before the next step."""
        self._session.set_variables({name: _unwrap_agent_type(value) for name, value in variables.items()})

    def send_tools(self, tools: dict[str, Any]) -> None:
        """Replaces the tools that the code can call. smolagents passes managed agents as tools too."""
        self._session.remove_tools(self._tool_names - tools.keys())
        self._tool_names = set(tools)
        for name, tool in tools.items():
            self._session.add_tools({name: self._wrap_tool(name, tool)}, ends_step=name == "final_answer")
        # The agent's system prompt must list the jail's imports, but smolagents does not pass the agent to its
        # executor. The agent is our caller, so we take it from the caller's stack frame.
        agent = sys._getframe(1).f_locals.get("self")
        if isinstance(agent, CodeAgent):
            self._update_system_prompt(agent)

    def __call__(self, code_action: str) -> CodeOutput:
        """Runs one step of the agent. A failure raises `InterpreterError`, whose text the model reads."""
        self.state["_print_outputs"] = ""
        self._final_answers.clear()
        try:
            self._run_prelude()
            result = self._session.run(code_action)
        except SessionLostError as error:
            self._has_prelude = False
            raise InterpreterError(f"{error}. {STATE_LOST}") from None
        except AnvilError as error:
            raise InterpreterError(str(error)) from None
        self.last_result = result
        self._has_prelude = not result.state_lost
        # This is `for_model()` in parts, because smolagents shows the value and an error under headings of its own.
        text = result._message.for_model
        has_failed = not self._final_answers and (not result.ok or result.rolled_back or result.state_lost)
        report, self._earlier_report = self._earlier_report + text.report, ""
        logs = text.output if has_failed else text.output + report
        self.state["_print_outputs"] = logs
        if self._final_answers:
            return CodeOutput(output=self._final_answers[0], logs=logs, is_final_answer=True)
        if has_failed:
            raise InterpreterError(f"Code execution failed.\n{report}{STATE_LOST if result.state_lost else ''}".strip())
        return CodeOutput(output=result.value, logs=logs, is_final_answer=False)

    def save(self) -> list[str]:
        """Stores the work so far as a run, also after `cleanup`. Returns its id, or none if no file has changed."""
        run_id = self._jail.save()
        if run_id and run_id not in self.run_ids:
            self.run_ids.append(run_id)
        return [run_id] if run_id else []

    def cleanup(self) -> None:
        """Ends the jail. A later run of the agent gets a fresh one, with the same files."""
        ended = self._session
        ended.close()
        # The record of the files also says which are inputs, and what the steps did. `save` needs both.
        self._jail.session = self._new_session(None)
        self._session._files = ended._files
        self._has_prelude = False
        self._client.close()
        for executor in self._managed_executors:
            executor.cleanup()

    @property
    def _session(self) -> Session:
        return self._jail.session

    def _new_session(self, files: Files | None) -> Session:
        """Its jail starts on first use."""
        options: Options = {"model_characters": self._max_log_characters, **self._options}
        return self._client.session(files, rollback=self._rollback, **options)

    def _run_prelude(self) -> None:
        if not self._has_prelude:
            # The daemon reports refused capabilities only with a session's first step. The model must see them too.
            self._earlier_report = self._session.run(_PRELUDE)._message.for_model.report
            self._has_prelude = True

    def _wrap_tool(self, name: str, tool: Callable[..., Any]) -> Callable[..., Any]:
        """Wraps `tool` to share files with managed agents, and to keep a final answer in this process."""
        executors = list(self._sandbox_managed_agents(tool, seen=set()))

        def call(*args: Any, **kwargs: Any) -> Any:
            with self._sharing_files(executors):
                result = tool(*args, **kwargs)
            if name != "final_answer":
                return _unwrap_agent_type(result)
            self._final_answers.append(result)
            return None

        return call

    def _sandbox_managed_agents(self, agent: object, seen: set[int]) -> Iterator["AnvilSandboxExecutor"]:
        """Replaces the local executor of `agent` with a jailed one, and yields that executor.

        If `agent` runs no code in an Anvil jail, this recurses into the agents that it manages. A jailed agent needs
        no recursion, because its own executor does the same when it is sent its tools.
        """
        if not isinstance(agent, MultiStepAgent) or id(agent) in seen:
            return
        seen.add(id(agent))
        executor = getattr(agent, "python_executor", None)
        if isinstance(executor, LocalPythonExecutor | _ManagedExecutor) and executor not in self._managed_executors:
            max_log_characters = agent.max_print_outputs_length or self._max_log_characters
            executor = _ManagedExecutor(
                self._socket, max_print_outputs_length=max_log_characters, rollback=self._rollback, **self._options
            )
            agent.python_executor = executor
            self._managed_executors.append(executor)
        if isinstance(executor, _ManagedExecutor):
            yield executor
        elif not isinstance(executor, AnvilSandboxExecutor):
            for managed in agent.managed_agents.values():
                yield from self._sandbox_managed_agents(managed, seen)

    @contextlib.contextmanager
    def _sharing_files(self, executors: list["AnvilSandboxExecutor"]) -> Iterator[None]:
        """Copies this session's files to `executors`, and afterwards copies back the files that they changed."""
        for executor in executors:
            executor._session.add_files(_changed_files(executor.files, self.files))
        before = [executor.files for executor in executors]
        try:
            yield
        finally:
            for executor, files in zip(executors, before, strict=True):
                self._session._add_edits(_changed_files(files, executor.files))

    def _update_system_prompt(self, agent: CodeAgent) -> None:
        """Tells the model which imports and capabilities the jail allows.

        We edit the prompt rather than set `agent.authorized_imports`. That list is saved with the agent, and a loaded
        agent would pass it to the local executor, which has no jail.
        """
        sentences = [str(self.authorized_imports)]
        for decision in self._session.capabilities:
            verdict = "granted" if decision.granted else "refused"
            sentences.append(f"The capability '{decision.name}' is {verdict}: {decision.reason}.")
        template = agent.prompt_templates["system_prompt"].replace("{{authorized_imports}}", " ".join(sentences))
        agent.prompt_templates = {**agent.prompt_templates, "system_prompt": template}
        agent.memory.system_prompt = SystemPromptStep(system_prompt=agent.system_prompt)


class _ManagedExecutor(AnvilSandboxExecutor):
    """An executor that we gave to a managed agent. Unlike one that the user chose, another manager may replace it."""


def _changed_files(old: dict[str, bytes], new: dict[str, bytes]) -> dict[str, bytes]:
    return {name: content for name, content in new.items() if old.get(name) != content}


def _unwrap_agent_type(value: object) -> object:
    """Returns the raw value inside a smolagents wrapper such as `AgentImage`, so that it can be sent to the jail."""
    return value.to_raw() if isinstance(value, AgentType) else value
