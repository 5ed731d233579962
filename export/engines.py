"""The engines built on this board. Each belongs to one graph, TensorRT version, board and precision."""

import logging
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from export.builder import EngineError, read_sealed
from wildsign.model import Graph
from wildsign.service import STOP, notify_systemd
from wildsign.storage import cache_folder

LONGEST_BUILD_SECONDS = 3600
RETRY_SECONDS = 7 * 86400

log = logging.getLogger(__name__)


def precisions(trt: Any) -> list[str]:
    """In the order to try them. TensorRT 10.3 may refuse strongly typed LayerNorm, and 11 has no weak typing."""
    return ["fp16", "weak-fp16", "fp32"] if hasattr(trt.BuilderFlag, "FP16") else ["fp16", "fp32"]


@dataclass(frozen=True)
class Engine:
    graph: Graph
    precision: str
    platform: str  # TensorRT's full version and the board

    @property
    def _source(self) -> str:
        return "fp16" if self.precision == "fp16" else "fp32"

    def _file(self, name: str) -> Path:
        return cache_folder("engines") / re.sub(r"[^\w.-]+", "_", f"{self.platform}--{name}")

    @property
    def path(self) -> Path:
        return self._file(f"{self.graph.role}-{self.graph.id}-{self.precision}.engine")

    @property
    def rejection(self) -> Path:
        """Holds why the engine could not be built, or gave wrong results."""
        return self.path.with_suffix(".rejected")

    def stored(self) -> bytes | None:
        return read_sealed(self.path)

    def stale_siblings(self) -> list[Path]:
        """The same engine as built before JetPack was upgraded, or the disk moved to another board."""
        ending = self.path.name.rpartition("--")[2]
        return [path for path in self.path.parent.glob(f"*--{ending}") if path != self.path]

    def failure(self) -> str | None:
        """Why it failed lately, if it did. A build costs minutes of battery, so it is not tried at every start."""
        with suppress(OSError):
            if 0 <= time.time() - self.rejection.stat().st_mtime < RETRY_SECONDS:
                return self.rejection.read_text()
        return None

    def build(self) -> bytes:
        log.info("Building the %s's %s engine. This takes minutes, once.", self.graph.role, self.precision)
        files = self.graph.path(self._source), self.path, self._file("timings")
        command = [sys.executable, "-m", "export.builder", *(str(file.absolute()) for file in files)]
        if self.precision == "weak-fp16":
            command.append("--weak-fp16")
        status, output = _run_builder(command)
        if status < 0:
            raise EngineError(
                "The engine build was killed, probably for memory: stop the desktop and run `wildsign export`."
            )
        if status or (content := self.stored()) is None:
            lines = output.strip().splitlines() or ["The engine build failed."]
            raise EngineError(" ".join([lines[-1], *[line for line in lines[:-1] if "[E]" in line][:1]]))
        return content


def _run_builder(command: list[str]) -> tuple[int, str]:
    # In the package's own folder, since `-m` would run a stray export.py in the user's.
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        cwd=Path(__file__).parents[1],
    ) as builder:
        try:
            for _ in range(LONGEST_BUILD_SECONDS):
                # A little at a time, since systemd also waits that long to stop the service.
                notify_systemd("STATUS=Building an engine\nEXTEND_TIMEOUT_USEC=120000000\nWATCHDOG=1")
                with suppress(subprocess.TimeoutExpired):
                    output = builder.communicate(timeout=1)[0]
                    if builder.returncode not in (-signal.SIGTERM, -signal.SIGINT):
                        return builder.returncode, output
                if STOP.is_set() or builder.returncode is not None:
                    log.info("Stopped during the build, which begins again at the next start.")
                    raise SystemExit
            raise EngineError("The engine build did not end within an hour.")
        finally:
            builder.kill()


def forget_failures() -> None:
    for path in cache_folder("engines").glob("*.rejected"):
        path.unlink()
