"""Runs model-written Python in a kernel jail, through the Anvil daemon."""

from ._asyncio import AsyncClient, AsyncSession
from ._client import Client
from ._errors import AnvilError, BadInputError, BusyError, SessionLostError, UnavailableError
from ._options import Options
from ._results import (
    Artifact,
    BlastRadius,
    CapabilityDecision,
    CheckResult,
    Connection,
    Denial,
    Diff,
    LeftOut,
    MergeResult,
    Peak,
    Result,
    Stage,
    StepResult,
    Usage,
)
from ._session import Mark, Session

__all__ = [
    "AnvilError",
    "Artifact",
    "AsyncClient",
    "AsyncSession",
    "BadInputError",
    "BlastRadius",
    "BusyError",
    "CapabilityDecision",
    "CheckResult",
    "Client",
    "Connection",
    "Denial",
    "Diff",
    "LeftOut",
    "Mark",
    "MergeResult",
    "Options",
    "Peak",
    "Result",
    "Session",
    "SessionLostError",
    "Stage",
    "StepResult",
    "UnavailableError",
    "Usage",
]
