"""Runs the code of DSPy's `RLM` and `Flex` in an Anvil jail."""

import asyncio
import contextlib
import contextvars
import inspect
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from dspy.primitives.code_interpreter import CodeExecutionError, CodeInterpreterError, FinalOutput
from dspy.primitives.facade import is_reserved_sandbox_name
from pydantic_core import to_jsonable_python

from ._adapter import Adapter, AdapterOptions, Jail, Jails, StepFailedError
from ._errors import AnvilError
from ._files import Files
from ._values import values

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


class AnvilInterpreterFactory(Adapter):
    """Gives each call of a module a jail with copies of `files`. Pass it as `dspy.RLM(interpreter_factory=...)`."""

    execution_instructions = (
        "Code runs in CPython, in a sandbox. Variables, imports and files persist from step to step. Any input files"
        " are in the current directory; write output files there too. If the sandbox refuses something, it says why."
    )

    def __init__(self, files: Files | None = None, **options: "Unpack[AdapterOptions]") -> None:
        self._jails: Jails[Jail] = Jails(Jail, files, options)

    def __call__(self) -> "AnvilInterpreter":
        return AnvilInterpreter(self._jails)


class AnvilInterpreter:
    """A DSPy `CodeInterpreter`. Get one by calling an `AnvilInterpreterFactory`. Its `tools` run in this process."""

    def __init__(self, jails: Jails[Jail]) -> None:
        self.tools: dict[str, Callable[..., Any]] = {}
        self.output_fields: list[dict[str, Any]] | None = None
        self._jails = jails
        self._key = object()
        self._jail: Jail | None = None
        self._is_shut_down = False
        self._tool_names: set[str] = set()
        self._final_output: FinalOutput | None = None

    def start(self) -> None:
        self._started_jail()

    def provide_dspy(self) -> None:
        """DSPy calls this before it offers itself to the code. If this raises, `RLM` goes on without sub-agents."""
        jail = self._started_jail()
        # DSPy then puts a line with `__import__` before each step, which the precheck refuses.
        if "dspy" not in jail.session.imports or "precheck" not in jail.options.get("skip", ()):
            raise CodeExecutionError("to use dspy in the jail, run `anvil env add dspy`, and pass skip=['precheck']")

    def execute(self, code: str, variables: dict[str, Any] | None = None) -> Any:
        """Runs one step. Returns a `FinalOutput` if the code called `SUBMIT`, and otherwise the text for the model."""
        jail, variables = self._started_jail(), variables or {}
        self._final_output = None
        try:
            jail.session.remove_tools(self._tool_names - self.tools.keys())
            jail.session.add_tools({name: _in_callers_context(tool) for name, tool in self.tools.items()})
            jail.session.add_tools({"SUBMIT": self._submit}, ends_step=True)
            self._tool_names = set(self.tools)
            jail.session.set_variables({name: _as_data(value) for name, value in variables.items()})
            result = jail.run_code(code)
            # A step that has one of DSPy's own variables is DSPy's own, and it reads the value.
            if any(map(is_reserved_sandbox_name, variables)):
                return result.value
        except StepFailedError as error:
            raise CodeExecutionError(str(error)) from None
        except AnvilError as error:
            raise CodeInterpreterError(str(error)) from error
        return self._final_output or result.for_model()

    def shutdown(self) -> None:
        """Ends the jail, and stores its work if a file has changed. The factory's `run_ids` then lists the run."""
        self._is_shut_down = True
        self._jails.close(self._key)

    def __enter__(self) -> "Self":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()

    def _started_jail(self) -> Jail:
        if self._is_shut_down or (self._jail and self._jail.is_closed):
            raise CodeInterpreterError("the interpreter has been shut down; call the factory for another")
        if self._jail is None:
            try:
                jail = self._jails.get_or_create(self._key)
                jail.session.__enter__()
            except AnvilError as error:
                raise CodeInterpreterError(str(error)) from error
            self._jail = jail
        return self._jail

    def _submit(self, /, *args: Any, **kwargs: Any) -> None:
        names = [field["name"] for field in self.output_fields or [{"name": "output"}]]
        outputs = dict(zip(names, args, strict=False)) | kwargs
        if outputs.keys() != set(names) or len(args) + len(kwargs) != len(names):
            raise TypeError(f"give each output once: SUBMIT({', '.join(names)})")
        self._final_output = FinalOutput(outputs)


def _in_callers_context(tool: Callable[..., Any]) -> Callable[..., Any]:
    """Lets `tool` see the caller's `dspy.context(...)` from any thread. It may be a coroutine function."""
    context = contextvars.copy_context()

    def call(*args: Any, **kwargs: Any) -> Any:
        result = context.copy().run(tool, *args, **kwargs)
        if inspect.isawaitable(result):
            # In another thread, because `RLM.aforward` blocks this thread's event loop during a step.
            with ThreadPoolExecutor(1) as thread:
                result = thread.submit(context.copy().run, asyncio.run, _wait_for(result)).result()
        return _as_data(result)

    return call


async def _wait_for(awaitable: Awaitable[Any]) -> Any:
    return await awaitable


def _as_data(value: object) -> object:
    """Turns pydantic models and dataclasses, which DSPy's signatures are made of, into dicts."""
    try:
        values.encode_exactly(value)
    except values.NotDataError:
        with contextlib.suppress(ValueError):
            return to_jsonable_python(value)
    return value
