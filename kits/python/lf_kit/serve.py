"""Runs a module as a process: listens, accepts connections, and stops on a signal."""

import atexit
import os
import select
import signal
import sys
import time
from contextlib import suppress
from typing import NoReturn

from .errors import StartError
from .event_loop import cancel_tasks, spawn
from .listener import Listener
from .server import Server
from .service import Service
from .text import log_line

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
# Accepting fails when descriptors or threads run out, and would fail again at once.
_ACCEPT_RETRY_DELAY = 0.1


def serve(service: Service) -> NoReturn:
    token = os.environb.get(b"MODULE_TOKEN")
    # An empty token usually comes from `MODULE_TOKEN=$MISSPELLED`, and must not let everyone in.
    if token == b"":
        raise StartError(
            "MODULE_TOKEN is empty; give it a value, or unset it to let every caller in"
        )
    server = Server(service, token)
    # Handle signals before the socket exists, so that no signal can leave its file behind.
    stop = _StopSignals()
    listener = Listener()
    service.host.offers.serve_at(listener.address)
    try:
        print(f"listening {listener.address}\n", end="", flush=True)
        if os.environ.get("LF_EXIT_WITH_PARENT") == "1":
            spawn(_exit_with_parent, listener)
        _accept_until(stop, listener, server)
    finally:
        listener.close()
    spawn(_drain, server, stop)
    while not stop.wait():
        pass
    _exit()


class _StopSignals:
    """Writes signals to a pipe, so that the main thread wakes whichever thread receives one."""

    def __init__(self) -> None:
        self.readable, self._writable = os.pipe()
        os.set_blocking(self._writable, False)
        signal.set_wakeup_fd(self._writable)
        for number in _STOP_SIGNALS:
            signal.signal(number, lambda *_: None)
        os.register_at_fork(after_in_child=self._reset_in_child)

    def wait(self) -> bool:
        """Waits for a signal, and returns whether it is a stop signal and not the module's own."""
        return os.read(self.readable, 1)[0] in _STOP_SIGNALS

    def send(self) -> None:
        os.write(self._writable, bytes([signal.SIGTERM]))

    @staticmethod
    def _reset_in_child() -> None:
        """A signal to a forked worker must stop the worker, not the module."""
        signal.set_wakeup_fd(-1)
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)


def _accept_until(stop: _StopSignals, listener: Listener, server: Server) -> None:
    poll = select.poll()
    poll.register(stop.readable, select.POLLIN)
    for listening in listener.sockets:
        poll.register(listening, select.POLLIN)
    while not (stop.readable in dict(poll.poll()) and stop.wait()):
        try:
            for listening in listener.sockets:
                with suppress(BlockingIOError):
                    server.process_request(*listening.accept())
        except (OSError, RuntimeError) as error:
            log_line(f"cannot accept a connection: {error}")
            time.sleep(_ACCEPT_RETRY_DELAY)


def _drain(server: Server, stop: _StopSignals) -> None:
    server.drain()
    cancel_tasks()
    stop.send()


def _exit_with_parent(listener: Listener) -> NoReturn:
    """Exits when stdin closes. It does not drain, because the parent was the only caller."""
    with suppress(OSError):
        while os.read(0, 4096):
            pass
    listener.remove_file()
    os._exit(0)


def _exit() -> NoReturn:
    """Runs the `atexit` hooks and exits. Unlike `sys.exit`, it waits for no other thread."""
    atexit._run_exitfuncs()
    with suppress(OSError):
        sys.stdout.flush()
    os._exit(0)
