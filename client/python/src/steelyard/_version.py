"""This package's version, and which servers suit it."""

import re

from steelyard.errors import WrongVersion
from steelyard.v1.service_pb2 import ServerInfo

VERSION = "0.2.0"


def _series(version: str) -> tuple[int, int]:
    numbers = re.match(r"(\d+)\.(\d+)", version)
    return (int(numbers[1]), int(numbers[2])) if numbers else (0, 0)


def check_versions(info: ServerInfo, server: str) -> None:
    """Refuses a server that is older in its first two numbers, or that finds this client too old.

    An older one would ignore what it does not know of a request.
    """
    ours, oldest = _series(VERSION), _series(info.oldest_client or info.version)
    if _series(info.version) < ours:
        what, (major, minor) = "the server", ours
    elif ours < oldest:
        what, (major, minor) = "this client", oldest
    else:
        return
    raise WrongVersion(
        f"{server} is Steelyard {info.version}, and this client is {VERSION}: "
        f"upgrade {what} to {major}.{minor} or later"
    )
