"""The one exception that the client raises."""

from __future__ import annotations

from dataclasses import dataclass

import grpc


@dataclass(eq=False)
class Error(Exception):
    """A call failed, on the server or before it was sent.

    Attributes:
        code: The gRPC status.
        message: What went wrong, for people.
        reason: The server's short code for it, for programs. Empty if no server gave the verdict.
        request_id: Finds the call in the server's log.
        missing_handles: With NOT_FOUND, what the replica does not hold.
        retry_after: The seconds that the server asks for before a retry, if one can help.
    """

    code: grpc.StatusCode
    message: str
    reason: str = ""
    request_id: str = ""
    missing_handles: tuple[str, ...] = ()
    retry_after: float | None = None

    def __post_init__(self) -> None:
        super().__init__(self.code, self.message)  # Pickling rebuilds an exception from these.

    def __str__(self) -> str:
        return f"{self.code.name}: {self.message}"


def invalid(message: str) -> Error:
    """The error for an argument that cannot be sent."""
    return Error(grpc.StatusCode.INVALID_ARGUMENT, message)


def malformed_reply(message: str) -> Error:
    """The error for a reply that breaks the wire contract."""
    return Error(grpc.StatusCode.DATA_LOSS, f"malformed reply: {message}")
