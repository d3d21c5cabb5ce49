"""Runs the functions in this process that a session's code calls."""

import contextvars
import queue
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from . import _sandbox_pb2 as pb
from ._errors import BadInputError
from ._stream import Stream
from ._values import values

Tools = Mapping[str, Callable[..., Any]] | Iterable[Callable[..., Any]]
"""Functions that the code may call: a mapping from name to function, or functions known by their `__name__`."""

LAST_EVENTS = ("result", "refused", "marked", "files_done")
"""The events that end the daemon's answer to a request."""

_MAX_ERROR_CHARACTERS = 100_000
# The runners whose tools have led to the current call. There are several if a tool has opened another session.
_calling_runners: contextvars.ContextVar[tuple["ToolRunner", ...]] = contextvars.ContextVar("anvil", default=())


class Tool(NamedTuple):
    function: Callable[..., Any]
    ends_step: bool


def tools_by_name(tools: Tools) -> dict[str, Callable[..., Any]]:
    """Converts either form of `Tools` to a dict, and checks that each name is a Python identifier."""
    named = dict(tools) if isinstance(tools, Mapping) else {tool.__name__: tool for tool in tools}
    for name in named:
        if not name.isidentifier():
            raise BadInputError(f"code could not call a tool named {name!r}; pass the tools as {{name: function}}")
    return named


class ToolRunner:
    """Receives the answer to one request, and runs the tools that are called on the way.

    A call from the code's main thread runs in the thread that receives, unless `always_in_threads` is set. Any other
    call gets a thread of its own.
    """

    def __init__(
        self, stream: Stream[pb.SessionResponse], tools: Mapping[str, Tool], *, always_in_threads: bool
    ) -> None:
        self._stream = stream
        self._tools = tools
        self._always_in_threads = always_in_threads
        # Once calls can overlap, another thread reads the stream, so that a slow tool holds up no other call.
        self._queue: queue.SimpleQueue[pb.SessionResponse | BaseException] | None = None
        self._has_raised = False

    def is_calling(self) -> bool:
        """Whether one of these tools has called the current function."""
        return self in _calling_runners.get()

    def receive(self) -> pb.SessionResponse:
        """Returns the next response that is not a tool call. Also raises a tool's `KeyboardInterrupt` or the like."""
        while True:
            response = self._queue.get() if self._queue else self._stream.receive()
            if isinstance(response, BaseException):
                raise response
            if not response.HasField("tool_call"):
                return response
            if not self._queue and (response.tool_call.has_threads or self._always_in_threads):
                self._queue = queue.SimpleQueue()
                _start_thread(self._read, self._queue, response)
            else:
                self._answer(response.tool_call)

    def _read(self, responses: "queue.SimpleQueue[Any]", response: pb.SessionResponse) -> None:
        try:
            while response.WhichOneof("event") not in LAST_EVENTS:
                if response.HasField("tool_call") and (response.tool_call.from_thread or self._always_in_threads):
                    _start_thread(self._answer_in_thread, responses, response.tool_call)
                else:
                    responses.put(response)
                response = self._stream.receive()
            responses.put(response)
        except BaseException as error:
            responses.put(error)

    def _answer_in_thread(self, responses: "queue.SimpleQueue[Any]", call: pb.ToolCall) -> None:
        try:
            self._answer(call)
        except BaseException as error:
            # The first one interrupts the step. A second one would end the session.
            had_raised, self._has_raised = self._has_raised, True
            if not had_raised:
                responses.put(error)

    def _answer(self, call: pb.ToolCall) -> None:
        token = _calling_runners.set((*_calling_runners.get(), self))
        try:
            self._stream.send(pb.SessionRequest(tool_result=self._call(call)))
        finally:
            _calling_runners.reset(token)

    def _call(self, call: pb.ToolCall) -> pb.ToolResult:
        """An exception becomes part of the result, and the jail raises it in the code."""
        try:
            if (tool := self._tools.get(call.name)) is None:
                raise NameError(f"there is no tool named {call.name[:100]!r}")
            args, kwargs = values.decode(call.arguments_json)
            if not (isinstance(args, list) and isinstance(kwargs, dict)):
                raise TypeError("the arguments are not a list and an object")
            result = tool.function(*args, **kwargs)
            try:
                return pb.ToolResult(id=call.id, value_json=values.encode_exactly(result))
            except values.NotDataError as error:
                raise TypeError(f"the tool {call.name!r} ran, but its result cannot be used: {error}") from None
        except Exception as error:
            # Protobuf strings must be valid UTF-8, so lone surrogates are escaped.
            message = str(error)[:_MAX_ERROR_CHARACTERS].encode(errors="backslashreplace").decode()
            return pb.ToolResult(
                id=call.id, error_types=[kind.__name__ for kind in type(error).__mro__], error_message=message
            )


def _start_thread(function: Callable[..., None], *args: object) -> None:
    """The thread sees this one's context variables. It is a daemon thread, because a tool may never return."""
    threading.Thread(target=contextvars.copy_context().run, args=(function, *args), name="anvil", daemon=True).start()
