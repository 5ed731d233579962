"""What the board can tell about itself."""

import shutil
import subprocess
from contextlib import suppress
from pathlib import Path


def temperature(zones: Path = Path("/sys/class/thermal")) -> float | None:
    """Of the hottest sensor, in degrees Celsius."""
    readings = []
    for sensor in zones.glob("thermal_zone*/temp"):
        # A sensor whose part is powered down fails to read, with a TypeError from Python's text layer.
        with suppress(OSError, ValueError, TypeError):
            if "pmic" not in (sensor.parent / "type").read_text().lower():  # that one reports a constant
                readings.append(int(sensor.read_text()) / 1000)
    return round(max(readings), 1) if readings else None


def power_mode() -> str | None:
    """By name, since the numbers differ between boards."""
    with suppress(OSError, subprocess.SubprocessError):
        answer = subprocess.run(["nvpmodel", "-q"], capture_output=True, text=True, timeout=5).stdout
        for line in answer.splitlines():
            if "Power Mode:" in line:
                return line.partition(":")[2].strip()[:32]
    return None


def free_megabytes(folder: Path) -> int:
    return shutil.disk_usage(folder).free // 1_000_000
