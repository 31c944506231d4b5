"""What can go wrong. A call that fails always raises: it never returns -inf."""

import warnings
from collections.abc import Iterable

import grpc


class Error(Exception):
    """The base of every error that this package raises."""


class BadInput(Error, ValueError):
    """A fault in a model, a table or an argument. The message names the place and the cause."""


class NotFound(Error, LookupError):
    """The server has no table, model or run with that id."""


class OverLimit(Error):
    """Past one of the server's limits, its memory or its disk."""


class AccessDenied(Error, PermissionError):
    """A missing or wrong token."""


class Unavailable(Error, ConnectionError):
    """The server could not be reached, or stayed busy."""


class FailedChecksWarning(UserWarning):
    """A result must not be trusted as it stands."""


_ERRORS: dict[int, type[Error]] = {
    grpc.StatusCode.INVALID_ARGUMENT.value[0]: BadInput,
    grpc.StatusCode.OUT_OF_RANGE.value[0]: BadInput,
    grpc.StatusCode.NOT_FOUND.value[0]: NotFound,
    grpc.StatusCode.RESOURCE_EXHAUSTED.value[0]: OverLimit,
    grpc.StatusCode.UNAUTHENTICATED.value[0]: AccessDenied,
    grpc.StatusCode.PERMISSION_DENIED.value[0]: AccessDenied,
    grpc.StatusCode.UNAVAILABLE.value[0]: Unavailable,
}


def error_for(code: int, message: str) -> Error:
    """The exception for a gRPC status."""
    return _ERRORS.get(code, Error)(message)


def verdict(subject: str, ok: bool, problems: Iterable[str]) -> str:
    line = f"OK: {subject} passed its checks." if ok else f"NOT OK: {subject} failed its checks."
    return "\n  - ".join([line, *problems])


def warn_unless(ok: bool, subject: str, problems: Iterable[str], depth: int = 1) -> None:
    """`depth` counts this package's functions between here and the user's call."""
    if not ok:
        warnings.warn(verdict(subject, ok, problems), FailedChecksWarning, stacklevel=depth + 2)
