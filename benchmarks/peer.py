"""Run by speed.py in sparrow-engine's own environment. Prints seconds for a folder, and for one photo warm."""

import statistics
import sys
import time
from pathlib import Path

import sparrow_engine

paths = sorted(map(str, Path(sys.argv[1]).glob("*.jpg")))


def seconds(some):
    began = time.perf_counter()
    assert len(sparrow_engine.classify(some, "same")) == len(some)
    return time.perf_counter() - began


seconds(paths[:2])
print(seconds(paths) / len(paths), statistics.median(seconds([path]) for path in paths[:12]))
