"""A stand-in for pycuda. Like the real one, it works only on a thread with a context, and only when synchronised."""

import atexit
import os
import threading
from types import SimpleNamespace

import numpy as np

_MEMORY, _STREAMS, _PINNED, _PUSHED = {}, {}, set(), set()
event_flags = SimpleNamespace(BLOCKING_SYNC=1)


class Error(Exception):
    pass


def _require_context():
    if threading.get_ident() not in _PUSHED:
        print("invalid device context", flush=True)
        os._exit(70)


def _enqueue(handle, work):
    _require_context()
    _STREAMS[handle].append(work)


atexit.register(lambda: _PUSHED and os._exit(71))


def init():
    if "driver" in os.environ.get("STANDIN_FAULTS", ""):
        raise Error("cuInit failed")


class Context:
    def push(self):
        _PUSHED.add(threading.get_ident())

    @staticmethod
    def pop():
        _PUSHED.remove(threading.get_ident())


class Device:
    def __init__(self, number):
        pass

    def retain_primary_context(self):
        return Context()

    def name(self):
        return "Stand-in"

    def compute_capability(self):
        return 8, 7


class Stream:
    def __init__(self):
        self.handle = len(_STREAMS) + 1
        _STREAMS[self.handle] = []


class Event:
    def __init__(self, flags):
        assert flags & event_flags.BLOCKING_SYNC, "any other wait spins a core"
        self._awaited = []

    def record(self, stream):
        self._awaited, _STREAMS[stream.handle] = _STREAMS[stream.handle], []

    def synchronize(self):
        while self._awaited:
            self._awaited.pop(0)()


def pagelocked_empty(shape, dtype):
    array = np.zeros(shape, dtype)
    _PINNED.add(array.ctypes.data)
    return array


def mem_alloc(size):
    _require_context()
    _MEMORY[len(_MEMORY) + 1] = np.zeros(size, np.uint8)
    return len(_MEMORY)


def memcpy_htod_async(device, host, stream):
    assert host.ctypes.data in _PINNED
    _enqueue(stream.handle, lambda: np.copyto(_MEMORY[device][: host.nbytes], host.view(np.uint8).ravel()))


def memcpy_dtoh_async(host, device, stream):
    assert host.ctypes.data in _PINNED
    _enqueue(stream.handle, lambda: np.copyto(host.view(np.uint8).ravel(), _MEMORY[device][: host.nbytes]))
