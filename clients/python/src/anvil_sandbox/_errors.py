"""The client's exceptions. Code that fails or is blocked raises none of them: see `Result.outcome`."""

# gRPC status codes.
_INVALID_ARGUMENT = 3
_PERMISSION_DENIED = 7
_RESOURCE_EXHAUSTED = 8
_OUT_OF_RANGE = 11
_UNAVAILABLE = 14


class AnvilError(Exception):
    """Anvil could not do what was asked."""


class BadInputError(AnvilError, ValueError):
    """The request was invalid, and nothing ran."""


class BusyError(AnvilError):
    """The daemon's queue is full, or it has as many sessions as it allows."""


class UnavailableError(AnvilError):
    """No daemon could be reached, or it went away."""


class SessionLostError(AnvilError):
    """The session's jail has ended, and its variables are lost. The next step gets a fresh jail."""


def connection_lost() -> AnvilError:
    return UnavailableError("the connection to the daemon was lost; try again, or see `anvil status`")


def unresponsive(socket: str, pid: int) -> AnvilError:
    return UnavailableError(f"the daemon on {socket} does not answer; process {pid} may be stopped or stuck")


def from_status(code: int, message: str) -> AnvilError:
    """Returns the exception for a call that ended with the gRPC status `code`."""
    if code == _INVALID_ARGUMENT:
        return BadInputError(message)
    if code == _OUT_OF_RANGE:
        return BadInputError(f"the request is too large; pass a large stdin or variable as a file ({message})")
    if code == _RESOURCE_EXHAUSTED:
        return BusyError(message)
    if code == _UNAVAILABLE:
        return UnavailableError(f"{message}; try again")
    if code == _PERMISSION_DENIED:
        return AnvilError(f"{message}; ask the daemon's operator to list you")
    return AnvilError(message or "the daemon ended the call")
