import contextlib
import socket
import threading
import time
from typing import Any

from requests.adapters import HTTPAdapter


class DeadlineAdapter(HTTPAdapter):
    """Shuts the socket at the deadline. The timeout of requests is for each read, so a trickle would never meet it."""

    def __init__(self, seconds: float) -> None:
        super().__init__()
        self.deadline = time.monotonic() + seconds
        self.watches = contextlib.ExitStack()

    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def get_connection_with_tls_context(self, *args: Any, **kwargs: Any) -> Any:
        pool: Any = super().get_connection_with_tls_context(*args, **kwargs)
        watch = self.watch

        class Connection(pool.ConnectionCls):  # type: ignore[misc]
            def _new_conn(self) -> socket.socket:
                return watch(super()._new_conn())

        pool.ConnectionCls = Connection
        return pool

    def watch(self, connected: socket.socket) -> socket.socket:
        # TLS takes the original object over, so the timer gets its own handle.
        handle = self.watches.enter_context(connected.dup())
        timer = threading.Timer(self.seconds_left(), _shut, [handle])
        timer.daemon = True
        timer.start()
        self.watches.callback(timer.join)
        self.watches.callback(timer.cancel)
        return connected

    def close(self) -> None:
        self.watches.close()
        super().close()


def _shut(connected: socket.socket) -> None:
    with contextlib.suppress(OSError):
        connected.shutdown(socket.SHUT_RDWR)
