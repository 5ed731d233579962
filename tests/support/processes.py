"""Real programs on loopback, for tests and benchmarks."""

import getpass
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
import urllib.parse
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
WILDSIGN = [sys.executable, "-m", "wildsign"]


def needs(program):
    found = shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin")
    if not found:
        pytest.skip(f"needs {program} on the PATH")
    return found


def wildsign(*arguments, fails=False, env=None):
    result = subprocess.run(
        [*WILDSIGN, *map(str, arguments)],
        capture_output=True,
        text=True,
        stdin=subprocess.DEVNULL,
        env={**os.environ, **(env or {})},
        timeout=900,
    )
    assert bool(result.returncode) == fails, result.stdout + result.stderr
    assert not any(noise in result.stderr for noise in ("Traceback", "nanobind: leaked")), result.stderr
    return result


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.05)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Processes:
    """Starts programs with their output in files, and ends them all."""

    def __init__(self, folder):
        self.folder, self._started = Path(folder), []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._started:
            process.kill()
            process.wait()

    def start(self, *command, env=None):
        log = self.folder / f"process-{len(self._started)}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                list(map(str, command)),
                stdout=output,
                stderr=subprocess.STDOUT,
                stdin=subprocess.DEVNULL,
                cwd=ROOT,
                env={**os.environ, **(env or {})},
            )
        process.output = log.read_text
        self._started.append(process)
        return process

    def station(self, *arguments, program=WILDSIGN):
        process = self.start(*program, "station", "--listen", "127.0.0.1:0", *arguments)
        for line in ("Connected to the broker", "pages are at"):  # two threads write them, in either order
            eventually(lambda line=line: line in process.output() or process.poll() is not None, 60)
        assert process.poll() is None, process.output()
        process.url = re.search(r"pages are at (\S+)", process.output())[1]
        process.sightings = lambda: json.loads(fetch(process.url + "api/sightings?limit=10000"))["sightings"]
        return process


def fetch(url):
    with urllib.request.urlopen(url, timeout=120) as response:
        return response.read()


def post(url, **form):
    """Returns the address that it led to."""
    headers = {"Origin": "/".join(url.split("/")[:3])}
    request = urllib.request.Request(url, urllib.parse.urlencode(form, True).encode(), headers)
    with urllib.request.urlopen(request, timeout=120) as page:
        return page.url


class Mosquitto:
    def __init__(self, processes, extra="", configuration=None, port=None):
        self._processes, self.port = processes, port or free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.configuration = configuration or processes.folder / f"mosquitto-{self.port}.conf"
        if not configuration:
            self.configuration.write_text(
                f"user {getpass.getuser()}\nallow_anonymous true\nset_tcp_nodelay true\n"
                f"{extra}\nlistener {self.port} 127.0.0.1\n"
            )

    def start(self):
        self.process = self._processes.start(needs("mosquitto"), "-c", self.configuration)
        eventually(lambda: is_listening(self.port) or self.process.poll() is not None)
        assert self.process.poll() is None, self.process.output()
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()


class RtspServer:
    """A video in a loop, as a camera with a password serves it."""

    def __init__(self, processes, video, encoding):
        self._processes, self._port, self._video, self._encoding = processes, free_port(), video, encoding
        self.url = f"rtsp://me:hunter2@127.0.0.1:{self._port}/cam"
        (processes.folder / "mediamtx.yml").write_text(
            f"rtspAddress: 127.0.0.1:{self._port}\nrtspTransports: [tcp]\nrtmp: no\nhls: no\nwebrtc: no\nsrt: no\n"
            "authInternalUsers: [{user: me, pass: hunter2, permissions: [{action: publish}, {action: read}]}]\n"
            "paths: {cam: {}}\n"
        )
        self.start()

    def start(self):
        self.server = self._processes.start(needs("mediamtx"), self._processes.folder / "mediamtx.yml")
        eventually(lambda: is_listening(self._port))
        output = *self._encoding.split(), "-rtsp_transport", "tcp", "-f", "rtsp", self.url
        self._processes.start(needs("ffmpeg"), "-re", "-stream_loop", -1, "-i", self._video, *output)
        eventually(lambda: "is publishing" in self.server.output())


class Radio:
    """A link to a port that can swallow all bytes without a word, or drop its connections."""

    def __init__(self, port):
        self._port, self._sockets, self.swallowing = port, [], False
        self._server = socket.create_server(("127.0.0.1", 0))
        self.url = f"mqtt://127.0.0.1:{self._server.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, far = self._server.accept()[0], socket.socket()
                far.connect_ex(("127.0.0.1", self._port))
                self._sockets += [near, far]
                for pair in ((near, far), (far, near)):
                    threading.Thread(target=self._carry, args=pair, name="radio", daemon=True).start()

    def _carry(self, source, target):
        with suppress(OSError):
            while data := source.recv(65536):
                if not self.swallowing:
                    target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)
        source.close()

    def reset(self):
        sockets, self._sockets = self._sockets, []
        for one in sockets:
            with suppress(OSError):
                one.shutdown(socket.SHUT_RDWR)
        self.swallowing = False

    def close(self):
        self._server.shutdown(socket.SHUT_RDWR)
        self._server.close()
        self.reset()
