"""A minimal gRPC transport: each call has its own socket, and the calling thread does the reading and writing.

We use h2 rather than grpcio for speed. grpcio passes each message through two more threads, and that takes longer than
the daemon needs to run an empty step.
"""

import contextlib
import socket
import struct
import threading
from typing import Generic, TypeVar
from urllib.parse import unquote

import h2.config
import h2.connection
import h2.events
import h2.exceptions
from google.protobuf.message import Message
from h2.settings import SettingCodes

from . import _errors

# The socket's timeout. Each time a read times out, the client pings the daemon.
PING_SECONDS = 2
# After this many timeouts in a row, the daemon counts as unresponsive.
_MAX_TIMEOUTS = 6

# A connection carries one call, and a client's first HTTP/2 stream has the id 1.
_STREAM_ID = 1
_WINDOW_BYTES = 16 << 20
_READ_BYTES = 1 << 16
# Where the platform has this flag, writing to a closed socket raises an error instead of SIGPIPE.
_SEND_FLAGS = getattr(socket, "MSG_NOSIGNAL", 0)
# A gRPC message starts with a compression flag (1 byte, always 0 here) and its length (4).
_PREFIX_BYTES = 5
# An HTTP/2 frame starts with its payload's length (3 bytes), its type (1), flags (1) and a stream id (4).
_FRAME_HEADER = struct.Struct(">I5x")
_GOAWAY_TYPE = 7

_Response = TypeVar("_Response", bound=Message)


class _GoawayFilter:
    """Removes GOAWAY frames from the daemon's bytes before h2 parses them.

    A daemon that is stopping sends GOAWAY and then finishes the calls in progress, as HTTP/2 allows. But h2 treats any
    GOAWAY as the end of the connection, and would reject the rest of the response. Nothing is lost by ignoring the
    frame: a connection carries only one call, and the daemon closes the socket when it is done.
    """

    def __init__(self) -> None:
        self._incomplete_frame = b""

    def feed(self, data: bytes) -> bytes:
        """Returns the frames that `data` completes, except GOAWAY. An incomplete frame is kept for the next call."""
        data = self._incomplete_frame + data
        frames = []
        start = 0
        while start + _FRAME_HEADER.size <= len(data):
            length_and_type = _FRAME_HEADER.unpack_from(data, start)[0]
            payload_bytes, frame_type = divmod(length_and_type, 256)
            end = start + _FRAME_HEADER.size + payload_bytes
            if end > len(data):
                break
            if frame_type != _GOAWAY_TYPE:
                frames.append(data[start:end])
            start = end
        self._incomplete_frame = data[start:]
        return b"".join(frames)


class Stream(Generic[_Response]):
    """One gRPC call. Only one thread may receive, but any thread may send or close."""

    def __init__(
        self,
        connection: socket.socket,
        method: str,
        response_type: type[_Response],
        unresponsive_error: _errors.AnvilError,
    ) -> None:
        """Starts the call `method`. It fails with `unresponsive_error` if the daemon stops answering pings."""
        self._socket = connection
        self._response_type = response_type
        self._unresponsive_error = unresponsive_error
        self._h2 = h2.connection.H2Connection(h2.config.H2Configuration(header_encoding="utf-8"))
        self._goaway_filter = _GoawayFilter()
        # h2 is not thread-safe.
        self._h2_lock = threading.Lock()
        # Held for a whole message, so that the frames of two messages do not interleave.
        self._send_lock = threading.Lock()
        self._read_lock = threading.Lock()
        self._read_count = 0
        self._received = bytearray()
        self._pieces: list[bytes] = []
        self._unacknowledged_bytes = 0
        self._consecutive_timeouts = 0
        # Set once the call has ended. `receive` raises it when no buffered message is left.
        self._end_error: _errors.AnvilError | None = None

        self._h2.initiate_connection()
        self._h2.update_settings({SettingCodes.INITIAL_WINDOW_SIZE: _WINDOW_BYTES})
        self._h2.increment_flow_control_window(_WINDOW_BYTES)
        headers = [
            (":method", "POST"),
            (":scheme", "http"),
            (":authority", "localhost"),
            (":path", f"/anvil.v1.{method}"),
            ("content-type", "application/grpc"),
            ("te", "trailers"),
        ]
        self._h2.send_headers(_STREAM_ID, headers)

    def send(self, message: Message, *, is_last: bool = False) -> None:
        """Sends one message. If the call has ended, the message is dropped, and `receive` raises the reason."""
        body = message.SerializeToString()
        unsent = memoryview(len(body).to_bytes(_PREFIX_BYTES, "big") + body)
        with self._send_lock, contextlib.suppress(h2.exceptions.ProtocolError):
            while unsent and not self._end_error:
                with self._h2_lock:
                    reads_seen = self._read_count
                    size = min(self._h2.local_flow_control_window(_STREAM_ID), self._h2.max_outbound_frame_size)
                    if size > 0:
                        ends_stream = is_last and len(unsent) <= size
                        self._h2.send_data(_STREAM_ID, bytes(unsent[:size]), end_stream=ends_stream)
                        unsent = unsent[size:]
                        self._flush()
                if size <= 0:
                    # The flow-control window is used up. Wait for the daemon's WINDOW_UPDATE.
                    self._read(reads_seen)

    def receive(self) -> _Response:
        """Waits for the next response, and joins its pieces. Raises `AnvilError` if the call ends first."""
        while piece := getattr(response := self._receive_message(), "piece", b""):
            self._pieces.append(piece)
        if self._pieces:
            # `response` is only a shortened form of this.
            response = self._response_type.FromString(b"".join(self._pieces))
            self._pieces.clear()
        return response

    def close(self) -> None:
        """Closes the connection, which makes the daemon end the run or session."""
        self._end_with(_errors.AnvilError("the client was closed"))
        # `shutdown` wakes a thread that is blocked in `recv`; `close` alone does not.
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()

    def __del__(self) -> None:
        self._socket.close()

    def _receive_message(self) -> _Response:
        while True:
            reads_seen = self._read_count
            end = _PREFIX_BYTES + int.from_bytes(self._received[1:_PREFIX_BYTES], "big")
            if len(self._received) >= end:
                break
            if self._end_error:
                raise self._end_error
            self._read(reads_seen)
        message = self._response_type.FromString(bytes(self._received[_PREFIX_BYTES:end]))
        del self._received[:end]
        return message

    def _read(self, reads_seen: int) -> None:
        """Reads from the socket once and handles the frames. May return without progress, so callers loop."""
        # A sender that waits for a WINDOW_UPDATE may find the receiving thread reading already. That thread will
        # handle the update, so the sender returns after a moment and checks its window again.
        if not self._read_lock.acquire(timeout=0.01):
            return
        try:
            # Another thread has read since the caller looked, and may have brought what the caller waits for.
            if self._read_count != reads_seen:
                return
            data = self._socket.recv(_READ_BYTES)
            self._consecutive_timeouts = 0
            with self._h2_lock:
                for event in self._h2.receive_data(self._goaway_filter.feed(data)):
                    self._handle(event)
                self._read_count += 1
                self._flush()
        except TimeoutError:
            self._count_timeout()
            with self._h2_lock, contextlib.suppress(h2.exceptions.ProtocolError):
                self._h2.ping(bytes(8))
                self._flush()
            return
        except (OSError, h2.exceptions.ProtocolError):
            data = b""
        finally:
            self._read_lock.release()
        if not data:
            self._end_with(_errors.connection_lost())

    def _handle(self, event: h2.events.Event) -> None:
        if isinstance(event, h2.events.DataReceived):
            self._received += event.data
            self._unacknowledged_bytes += event.flow_controlled_length
            if self._unacknowledged_bytes >= _READ_BYTES:
                self._h2.acknowledge_received_data(self._unacknowledged_bytes, _STREAM_ID)
                self._unacknowledged_bytes = 0
        elif isinstance(event, h2.events.ResponseReceived | h2.events.TrailersReceived):
            headers = {str(name): str(value) for name, value in event.headers}
            if "grpc-status" in headers:
                message = unquote(headers.get("grpc-message", ""))
                self._end_error = _errors.from_status(int(headers["grpc-status"]), message)
        elif isinstance(event, h2.events.StreamReset):
            self._end_with(_errors.connection_lost())

    def _end_with(self, error: _errors.AnvilError) -> None:
        """Marks the call as ended. If it has ended already, the first reason is kept."""
        self._end_error = self._end_error or error

    def _count_timeout(self) -> None:
        self._consecutive_timeouts += 1
        if self._consecutive_timeouts >= _MAX_TIMEOUTS:
            self._end_with(self._unresponsive_error)

    def _flush(self) -> None:
        """Writes what h2 has queued to the socket. The caller holds `_h2_lock`."""
        unsent = memoryview(self._h2.data_to_send())
        while unsent and self._consecutive_timeouts < _MAX_TIMEOUTS:
            try:
                sent_bytes = self._socket.send(unsent, _SEND_FLAGS)
                unsent = unsent[sent_bytes:]
            except TimeoutError:
                self._count_timeout()
            except OSError:
                # The connection is broken. The next read reports that, after any status that the daemon sent first.
                return
