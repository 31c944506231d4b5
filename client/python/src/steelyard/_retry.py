"""When a failed call is tried again.

The C++ client keeps to the same rules, and tests/client/retry_cases.tsv pins both.
"""

from grpc import StatusCode

# A load balancer resets the streams of a replica that dies, under any of these codes.
_CODES_OF_A_RESET = (StatusCode.INTERNAL, StatusCode.UNKNOWN, StatusCode.CANCELLED)


def is_transient(code: StatusCode, message: str) -> bool:
    """Whether the fault lies with the way to the server, or it is restarting or busy."""
    reset = "RST_STREAM" in message or "Stream removed" in message
    return code == StatusCode.UNAVAILABLE or (reset and code in _CODES_OF_A_RESET)


def pause_before_retry(message: str, private_server: bool, retries: int) -> float | None:
    """Seconds to wait after a transient failure that `retries` others came before, if any helps."""
    # Nothing restarts a private server: it is worth waiting for only while it is busy.
    if private_server and "failed to connect" in message:
        return None
    # A busy server soon has room, and one that restarts is noticed within half a second.
    return min(10 << min(retries, 6), 500) / 1000
