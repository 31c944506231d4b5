"""The package's one door to gRPC: a channel for each process, the token, and retries."""

import ipaddress
import os
import time
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import grpc
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from steelyard._private_server import PrivateServer
from steelyard._retry import is_transient, pause_before_retry
from steelyard._version import check_versions
from steelyard.errors import BadInput, Error, Unavailable, error_for
from steelyard.v1 import service_pb2

Reply = TypeVar("Reply", bound=Message)

_SERVICE = service_pb2.DESCRIPTOR.services_by_name["Steelyard"]
# In seconds. A mistyped address should not take a minute to fail.
_FIRST_PATIENCE = 2.0
_FIRST_DEADLINE = 20.0


@dataclass(frozen=True)
class Route:
    """How to reach a server. This is what is pickled, so it holds no token."""

    address: str
    tls_roots: str | None
    insecure: bool
    patience: float
    private: bool
    program: str | None
    threads: int | None

    @property
    def name(self) -> str:
        return "the private server" if self.private else f"the server at {self.address}"

    @property
    def is_local(self) -> bool:
        host = self.address.rpartition(":")[0].strip("[]")
        if self.address.startswith("unix:") or host.lower() == "localhost":
            return True
        try:
            return ipaddress.ip_address(host).is_loopback
        except ValueError:
            return False


def _open_channel(route: Route) -> grpc.Channel:
    options = [
        # A forked child must share no socket with its parent.
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.initial_reconnect_backoff_ms", 100),
        ("grpc.max_reconnect_backoff_ms", 1000),
        # Connection does this, and gRPC's own layer would cost time in every call.
        ("grpc.enable_retries", 0),
        # The summary of a model with thousands of parameters is one message.
        ("grpc.max_receive_message_length", -1),
    ]
    if route.is_local:
        options += [("grpc.enable_http_proxy", 0)]
    else:
        # Notices a machine that vanishes in the middle of a long, silent call.
        options += [("grpc.keepalive_time_ms", 60_000), ("grpc.http2.max_pings_without_data", 0)]
    unix = route.address.startswith("unix:")
    if route.insecure or unix or (route.is_local and not route.tls_roots):
        return grpc.insecure_channel(route.address, options)
    try:
        roots = Path(route.tls_roots).read_bytes() if route.tls_roots else None
    except OSError as error:
        raise BadInput(f"cannot read {route.tls_roots}: {error.strerror}") from None
    return grpc.secure_channel(route.address, grpc.ssl_channel_credentials(roots), options)


def _bind_methods(channel: grpc.Channel) -> dict[str, Any]:
    methods = {}
    for method in _SERVICE.methods:
        sides = (method.client_streaming, method.server_streaming)
        bind = getattr(channel, "_".join("stream" if side else "unary" for side in sides))
        methods[method.name] = bind(
            f"/{_SERVICE.full_name}/{method.name}",
            request_serializer=GetMessageClass(method.input_type).SerializeToString,
            response_deserializer=GetMessageClass(method.output_type).FromString,
            _registered_method=True,
        )
    return methods


class Retries:
    """Decides whether one call is tried again, and waits before it is."""

    def __init__(self, connection: "Connection", patience: float) -> None:
        self._connection = connection
        self._patience = patience
        self._retries = 0
        self._deadline: float | None = None

    def wait_or_raise(self, error: grpc.RpcError) -> None:
        message = error.details() or ""
        if not is_transient(error.code(), message):
            raise error_for(error.code().value[0], message) from None
        self._deadline = self._deadline or time.monotonic() + self._patience
        pause = pause_before_retry(message, self._connection.route.private, self._retries)
        if pause is None or time.monotonic() >= self._deadline:
            raise self._connection.lost(error) from None
        time.sleep(pause)
        self._retries += 1


class Connection:
    """Thread-safe. It survives fork, and can be pickled."""

    def __init__(self, route: Route, token: str | None = None, proven: bool = False) -> None:
        """Starts a private server if the route has no address. A `proven` one has worked before."""
        self.private_server = None
        if not route.address:
            self.private_server = PrivateServer(route.program, route.threads)
            route = replace(route, address=self.private_server.address, private=True)
        self.route = route
        token = None if route.private else token or os.environ.get("STEELYARD_TOKEN")
        if token and not all("!" <= letter <= "~" for letter in token):
            raise BadInput("the token holds a space, a line break or a character that is not ASCII")
        self._metadata = (("authorization", f"Bearer {token}"),) if token else None
        # By process. A child keeps its parent's, since closing them would hang up on the parent.
        self._channels: dict[int, tuple[grpc.Channel, dict[str, Any]]] = {}
        self.closed = False
        try:
            self.info = self._greet(
                route.patience if proven else min(route.patience, _FIRST_PATIENCE)
            )
            private = self.private_server
            check_versions(self.info, private.program if private else route.name)
        except Error:
            # A notebook keeps the traceback, and with it this object.
            self.close()
            raise
        _open[route] = self

    def close(self) -> None:
        self.closed = True
        if channel := self._channels.pop(os.getpid(), None):
            channel[0].close()
        if self.private_server:
            self.private_server.stop()

    def __reduce__(self) -> tuple[Callable[[Route], "Connection"], tuple[Route]]:
        return _reconnect, (self.route,)

    def call(self, name: str, request: Message, reply: type[Reply]) -> Reply:
        return self.attempt(name, lambda: request, reply)

    def attempt(self, name: str, make_request: Callable[[], object], _: type[Reply]) -> Reply:
        """Calls until the server answers, each time with a new request or stream of requests."""
        retries = None
        while True:
            try:
                reply: Reply = self._method(name)(make_request(), metadata=self._metadata)
                return reply
            except grpc.RpcError as error:
                retries = retries or self._retries()
                retries.wait_or_raise(error)

    def stream(
        self, name: str, request: Message, _: type[Reply], *, resumable: bool = False
    ) -> Iterator[Reply]:
        """If `resumable`, the caller keeps `request` up to date, so that it can be sent again."""
        retries = self._retries()
        while True:
            call = self._method(name)(request, metadata=self._metadata)
            began = False
            try:
                for reply in call:
                    began = True
                    yield reply
                return
            except grpc.RpcError as error:
                if began and not resumable and is_transient(error.code(), error.details() or ""):
                    raise self.lost(error) from None
                retries = self._retries() if began else retries
                retries.wait_or_raise(error)
            finally:
                call.cancel()

    def lost(self, error: grpc.RpcError) -> Unavailable:
        return Unavailable(f"{self.route.name} is not available: {error.details()}")

    def _retries(self) -> Retries:
        return Retries(self, self.route.patience)

    def _method(self, name: str) -> Any:
        if self.closed:
            raise Error("the connection is closed: do this inside the `with` block")
        process = os.getpid()
        if process not in self._channels:
            channel = _open_channel(self.route)
            self._channels.setdefault(process, (channel, _bind_methods(channel)))
        return self._channels[process][1][name]

    def _greet(self, patience: float) -> service_pb2.ServerInfo:
        retries = Retries(self, patience)
        while True:
            try:
                info: service_pb2.ServerInfo = self._method("GetServerInfo")(
                    service_pb2.Empty(), metadata=self._metadata, timeout=_FIRST_DEADLINE
                )
                return info
            except grpc.RpcError as error:
                if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED:
                    raise self.lost(error) from None
                retries.wait_or_raise(error)


_open: "weakref.WeakValueDictionary[Route, Connection]" = weakref.WeakValueDictionary()
# A pool unpickles the model for every task, and must not connect each time.
_reconnected: dict[Route, Connection] = {}


def _reconnect(route: Route) -> Connection:
    known = _open.get(route) or _reconnected.get(route)
    if known is not None and not known.closed:
        return known
    # A pickle may outlive its private server, as in a sampler's checkpoint.
    gone = route.private and not os.path.exists(route.address.removeprefix("unix:"))
    _reconnected[route] = Connection(replace(route, address="") if gone else route, proven=True)
    return _reconnected[route]
