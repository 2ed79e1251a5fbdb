"""Binds the proxy's socket and runs it until a signal stops it."""

import gc
import ipaddress
import resource
import signal
import socket
from contextlib import suppress

import uvicorn
from starlette.types import ASGIApp

from agentttc.errors import ConfigError, SetupError

# Longer than clients keep theirs, so that none writes to a connection that we are closing.
_IDLE_SECONDS = 120
_BACKLOG = 4096
_OPEN_FILES = 65536
# Young objects are collected less often, since a reply's logprobs are thousands of them and none is
# in a cycle. Old ones are not, since a finished pool is.
_GC_THRESHOLDS = (10_000, 1, 3)


def listen(host: str, port: int, has_key: bool) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not (has_key or ipaddress.ip_address(address[0]).is_loopback):
            raise ConfigError(
                f"other machines can reach {host}, so it needs a key; set AGENTTTC_API_KEY"
            )
        listener = socket.create_server(address, family=family, backlog=_BACKLOG)
    except OSError as error:
        raise SetupError(
            f"cannot listen on {host}, port {port}: {error.strerror}; change --host or --port"
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://{f'[{host}]' if ':' in host else host}:{port}/v1"


def prepare(app: ASGIApp, grace: float) -> uvicorn.Server:
    # Each agent and each sibling holds a socket, and the usual limit is 1024.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _OPEN_FILES)), hard))
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        proxy_headers=False,
        ws="none",
        backlog=_BACKLOG,
        timeout_keep_alive=_IDLE_SECONDS,
        timeout_graceful_shutdown=grace,  # type: ignore[arg-type]
    )
    gc.freeze()
    gc.set_threshold(*_GC_THRESHOLDS)
    return uvicorn.Server(config)


def run(app: ASGIApp, listener: socket.socket, grace: float) -> None:
    server = prepare(app, grace)
    # uvicorn raises the signal again when it has stopped. A clean stop should exit with 0.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, server.handle_exit)
    server.run([listener])
