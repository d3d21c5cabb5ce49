"""What the client raises. Code that fails or is refused raises nothing: see `Result.outcome`."""

# Of gRPC's status codes.
(_INVALID_ARGUMENT, _PERMISSION_DENIED, _RESOURCE_EXHAUSTED, _OUT_OF_RANGE, _UNAVAILABLE) = 3, 7, 8, 11, 14


class AnvilError(Exception):
    """Anvil could not do what was asked."""


class BadInputError(AnvilError, ValueError):
    """The request was at fault, and nothing ran."""


class BusyError(AnvilError):
    """The daemon's queue is full, or it has as many sessions as it allows."""


class UnavailableError(AnvilError):
    """No daemon could be reached, or it went away."""


class SessionLostError(AnvilError):
    """The session's jail has gone, and its variables with it. The next step gets a fresh one."""


def connection_lost() -> AnvilError:
    return UnavailableError("the connection to the daemon was lost; try again, or see `anvil status`")


def unresponsive(socket: str, pid: int) -> AnvilError:
    return UnavailableError(f"the daemon on {socket} does not answer; process {pid} may be stopped or stuck")


def from_status(code: int, message: str) -> AnvilError:
    if code in (_INVALID_ARGUMENT, _OUT_OF_RANGE):
        return BadInputError(message)
    if code == _RESOURCE_EXHAUSTED:
        return BusyError(message)
    if code == _UNAVAILABLE:
        return UnavailableError(f"{message}; try again")
    if code == _PERMISSION_DENIED:
        return AnvilError(f"{message}; ask the daemon's operator to list you")
    return AnvilError(message or "the daemon ended the call")
