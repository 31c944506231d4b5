"""What can go wrong. A call that fails always raises: it never returns -inf."""

import warnings
from typing import Any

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


class WrongVersion(Error):
    """The client and the server do not suit each other. The message says which to upgrade."""


class FailedChecksWarning(UserWarning):
    """A result must not be trusted as it stands."""


class CautionWarning(UserWarning):
    """A result passed its checks, and has cautions to read before publishing."""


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


def verdict(subject: str, result: Any) -> str:
    """`result` is a message with `ok`, `problems` and `cautions`."""
    line = f"OK: {subject} passed" if result.ok else f"NOT OK: {subject} failed"
    cautions = [f"Caution: {caution}" for caution in result.cautions]
    left_out = [
        f"Term {check.term}: {check.detail}."
        for check in getattr(result, "checks", [])
        if check.name == "left_out" and check.detail not in "".join(cautions)
    ]
    return "\n  - ".join([f"{line} its checks.", *result.problems, *cautions, *left_out])


def warn_of(subject: str, result: Any, depth: int = 1) -> None:
    """`depth` counts this package's functions between here and the user's call."""
    if result.cautions or not result.ok:
        category = CautionWarning if result.ok else FailedChecksWarning
        warnings.warn(verdict(subject, result), category, stacklevel=depth + 2)
