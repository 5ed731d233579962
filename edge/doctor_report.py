"""The one file that an owner can send us: what the board is, and what `doctor` found."""

import importlib.metadata
import os
import platform
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import cv2

from edge import board
from edge.doctor import Finding
from wildsign.storage import write_atomically


def write_report(state: Path, findings: Iterable[Finding]) -> Path:
    facts = {
        "board": _first_line_of("/proc/device-tree/model"),
        "L4T": _first_line_of("/etc/nv_tegra_release"),
        "system": platform.platform(),
        "power mode": board.power_mode(),
        "cores online": os.cpu_count(),
        "temperature": board.temperature(),
        "python": platform.python_version(),
        **{name: _version(name) for name in ("wildsign", "tensorrt", "pycuda", "onnxruntime", "numpy", "cv2")},
        "GStreamer": cv2.videoio_registry.hasBackend(cv2.CAP_GSTREAMER),
    }
    lines = [f"{name}: {'not found' if value is None else value}" for name, value in facts.items()]
    # The other checks' words can quote an address, the species that live here, or a mistyped source's password.
    lines += ["", *(str(one if one.check == "engine" else one._replace(text="")) for one in findings), ""]
    write_atomically(report := state / "doctor.txt", "\n".join(lines).encode(errors="backslashreplace"))
    return report


def _first_line_of(file: str) -> str | None:
    with suppress(OSError):
        return Path(file).read_text().partition("\n")[0].strip("\0")
    return None


def _version(name: str) -> str | None:
    """Without importing it, which may abort."""
    if version := getattr(sys.modules.get(name), "__version__", None):
        return str(version)
    with suppress(importlib.metadata.PackageNotFoundError):
        return importlib.metadata.version(name)
    return None
