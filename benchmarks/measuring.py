"""Time and memory of whole commands."""

import subprocess
import time
from contextlib import suppress

import psutil


def timed(work, clock=time.perf_counter):
    began = clock()
    work()
    return clock() - began


def peak_and_seconds(*command, env=None):
    """Its largest resident memory in MB, sampled, and the seconds that it took."""
    began, peak = time.perf_counter(), 0
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=env)
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, process.memory_info().rss)
        time.sleep(0.01)
    assert process.returncode == 0, command
    return peak / 1e6, time.perf_counter() - began
