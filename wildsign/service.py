"""Running under systemd: readiness, the watchdog and a clean stop."""

import fcntl
import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from wildsign.errors import WildsignError

STOP = threading.Event()  # the process has been asked to end


def notify_systemd(state: str) -> None:
    """Send a state such as READY=1 or WATCHDOG=1. Without systemd it does nothing."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.setblocking(False)
            channel.sendto(state.encode(), "\0" + address[1:] if address[0] == "@" else address)


def stop_on_signals() -> threading.Event:
    for number in (signal.SIGINT, signal.SIGTERM):
        # From another thread: the interrupted one may hold the event's lock.
        signal.signal(number, lambda *_: threading.Thread(target=STOP.set).start())
    return STOP


@contextmanager
def sole_use_of(state: Path) -> Iterator[None]:
    state.mkdir(parents=True, exist_ok=True, mode=0o700)
    descriptor = os.open(state, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise WildsignError(f"Another Wildsign is using {state}: stop it, or choose another --state.") from None
        yield
    finally:
        os.close(descriptor)
