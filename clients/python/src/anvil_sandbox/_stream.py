"""One gRPC call on a socket of its own, driven by the calling thread.

grpcio would pass each message through two more threads, which takes longer than the daemon does over a step.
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

# The socket's timeout. After this long a silence the daemon is pinged, and after this many it is given up on.
PING_SECONDS = 2
_MAX_SILENCES = 6

_STREAM_ID = 1
_WINDOW_BYTES = 16 << 20
_READ_BYTES = 1 << 16
# A flag for compression, and the length.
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
    """One thread receives. Any may send or close."""

    def __init__(
        self, connection: socket.socket, method: str, response: type[_Response], if_silent: _errors.AnvilError
    ) -> None:
        self._socket, self._response, self._if_silent = connection, response, if_silent
        self._silences = 0
        self._h2 = h2.connection.H2Connection(h2.config.H2Configuration(header_encoding="utf-8"))
        self._goaway_filter = _GoawayFilter()
        self._h2_lock, self._sending, self._reading = (threading.Lock(), threading.Lock(), threading.Lock())
        self._received = bytearray()
        self._unacknowledged_bytes = 0
        self._end: _errors.AnvilError | None = None
        self._h2.initiate_connection()
        self._h2.update_settings({SettingCodes.INITIAL_WINDOW_SIZE: _WINDOW_BYTES})
        self._h2.increment_flow_control_window(_WINDOW_BYTES)
        target = {":method": "POST", ":scheme": "http", ":authority": "localhost", ":path": f"/anvil.v1.{method}"}
        self._h2.send_headers(_STREAM_ID, [*target.items(), ("content-type", "application/grpc"), ("te", "trailers")])

    def send(self, message: Message, *, is_last: bool = False) -> None:
        """If the daemon has ended the call, `receive` says why."""
        body = message.SerializeToString()
        rest = memoryview(len(body).to_bytes(_PREFIX_BYTES, "big") + body)
        with self._sending, contextlib.suppress(h2.exceptions.ProtocolError):
            while rest and not self._end:
                with self._h2_lock:
                    size = min(self._h2.local_flow_control_window(_STREAM_ID), self._h2.max_outbound_frame_size)
                    if size > 0:
                        self._h2.send_data(_STREAM_ID, bytes(rest[:size]), end_stream=is_last and len(rest) <= size)
                        rest = rest[size:]
                        self._flush()
                if size <= 0:
                    self._read()

    def receive(self) -> _Response:
        received = self._received
        while len(received) < (end := _PREFIX_BYTES + int.from_bytes(received[1:_PREFIX_BYTES], "big")):
            if self._end:
                raise self._end
            self._read()
        response = self._response.FromString(bytes(received[_PREFIX_BYTES:end]))
        del received[:end]
        return response

    def close(self) -> None:
        self._end = self._end or _errors.AnvilError("the client was closed")
        # Closing alone would not wake a thread that is reading.
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()

    def __del__(self) -> None:
        self._socket.close()

    def _read(self) -> None:
        # A sender that needs room finds the receiver reading already, and looks again shortly.
        if not self._reading.acquire(timeout=0.01):
            return
        try:
            data = self._socket.recv(_READ_BYTES)
            self._silences = 0
            with self._h2_lock:
                for event in self._h2.receive_data(self._goaway_filter.feed(data)):
                    self._handle(event)
                self._flush()
        except TimeoutError:
            self._note_silence()
            with self._h2_lock, contextlib.suppress(h2.exceptions.ProtocolError):
                self._h2.ping(bytes(8))
                self._flush()
            return
        except (OSError, h2.exceptions.ProtocolError):
            data = b""
        finally:
            self._reading.release()
        if not data:
            self._end = self._end or _errors.connection_lost()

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
                self._end = _errors.from_status(int(headers["grpc-status"]), unquote(headers.get("grpc-message", "")))
        elif isinstance(event, h2.events.StreamReset):
            self._end = self._end or _errors.connection_lost()

    def _note_silence(self) -> None:
        self._silences += 1
        if self._silences >= _MAX_SILENCES:
            self._end = self._end or self._if_silent

    def _flush(self) -> None:
        rest = memoryview(self._h2.data_to_send())
        while rest and self._silences < _MAX_SILENCES:
            try:
                rest = rest[self._socket.send(rest, getattr(socket, "MSG_NOSIGNAL", 0)) :]
            except TimeoutError:
                self._note_silence()
            except OSError:
                # The next read finds out.
                return
