"""The engines built on this board. Each belongs to one graph, TensorRT version, board and precision."""

import logging
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from export.builder import EngineError, read_sealed
from wildsign.model import Graph
from wildsign.service import notify_systemd
from wildsign.storage import cache_folder

LONGEST_BUILD_SECONDS = 3600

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
        """Marks an engine that gave wrong results, so that no later start builds it again."""
        return self.path.with_suffix(".rejected")

    def stored(self) -> bytes | None:
        return read_sealed(self.path)

    def stale_siblings(self) -> list[Path]:
        """The same engine as built before JetPack was upgraded, or the disk moved to another board."""
        ending = self.path.name.rpartition("--")[2]
        return [path for path in self.path.parent.glob(f"*--{ending}") if path != self.path]

    def build(self) -> bytes:
        log.info("Building the %s's %s engine. This takes minutes, once.", self.graph.role, self.precision)
        notify_systemd(f"STATUS=Building the engine\nEXTEND_TIMEOUT_USEC={(LONGEST_BUILD_SECONDS + 300) * 10**6}")
        command = [sys.executable, "-m", "export.builder"]
        command += map(str, (self.graph.path(self._source), self.path, self._file("timings")))
        if self.precision == "weak-fp16":
            command.append("--weak-fp16")
        try:
            result = subprocess.run(command, capture_output=True, text=True, timeout=LONGEST_BUILD_SECONDS)
        except subprocess.TimeoutExpired:
            raise EngineError("The engine build did not end within an hour.") from None
        if result.returncode < 0:
            raise EngineError("The engine build was killed, probably for memory: stop the desktop and try again.")
        if result.returncode or (content := self.stored()) is None:
            raise EngineError((result.stderr.strip().splitlines() or ["The engine build failed."])[-1])
        return content
