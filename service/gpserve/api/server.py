"""Serve the application with uvicorn."""

import gc
import logging
import socket
import sys
from contextlib import closing, suppress
from functools import partial
from typing import Any

import numpy as np
import uvicorn
from threadpoolctl import threadpool_limits

from gpserve.api.access import refuse_open_network
from gpserve.api.app import create_app
from gpserve.api.connections import KEEP_ALIVE_SECONDS, Connection
from gpserve.errors import StartupError
from gpserve.runtime.node import Node, open_node
from gpserve.settings import MIB, Settings
from gpserve.usecases import demo

log = logging.getLogger(__name__)

_OPEN_FILES = 65_536
_TCP_USER_TIMEOUT = 18  # Linux's, for which some builds of Python have no name


def serve(settings: Settings) -> None:
    """Answer requests until SIGINT or SIGTERM."""
    refuse_open_network(settings)
    threadpool_limits(1)  # predictions share out the cores better than their linear algebra does
    sys.setswitchinterval(0.0002)  # the longest that a busy thread keeps the event loop waiting
    _keep_freed_memory()
    _allow_many_connections()
    with closing(_bind(settings)) as listener, open_node(settings) as node:
        _Server(node).run([listener])


def _keep_freed_memory() -> None:
    """Or a third of a large prediction's time goes on getting the same pages from the system.

    glibc keeps free memory up to twice the largest block that it has ever given back.
    """
    np.empty(16 * MIB, np.uint8)


def _allow_many_connections() -> None:
    """The usual limit of 1,024 open files would be reached before that on requests."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
        if 0 <= soft < wanted:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _bind(settings: Settings) -> socket.socket:
    """Take the port before anything else is done. Nothing connects until the service is ready."""
    listener = socket.socket(socket.AF_INET6 if ":" in settings.host else socket.AF_INET)
    if sys.platform != "win32":
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    if sys.platform == "linux":  # connections inherit it: it ends one whose answer is not read
        milliseconds = int(1000 * settings.client_timeout)
        with suppress(OSError):  # an emulated Linux may lack it
            listener.setsockopt(socket.IPPROTO_TCP, _TCP_USER_TIMEOUT, milliseconds)
    try:
        listener.bind((settings.host, settings.port))
    except OSError as error:
        listener.close()
        raise StartupError(
            f"Cannot listen on {settings.host}, port {settings.port}: {error.strerror}. "
            "Choose another with --host or --port."
        ) from error
    return listener


class _Server(uvicorn.Server):
    def __init__(self, node: Node) -> None:
        self._node = node
        protocol: Any = partial(Connection, node.settings.client_timeout)
        config = uvicorn.Config(
            create_app(node),
            http=protocol,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=20,
        )
        super().__init__(config)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        if self._node.settings.demo:
            await demo.ensure(self._node)
        gc.freeze()  # or each full collection would walk all that was imported, for 100 ms
        await super().startup(sockets)
        for listener in sockets or ():
            host, port = listener.getsockname()[:2]
            log.info("Serving at http://%s:%d", f"[{host}]" if ":" in host else host, port)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._node.waiters.dismiss()
        await super().shutdown(sockets)
