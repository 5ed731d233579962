"""Run by speed.py in sparrow-engine's own environment: the seconds that a model takes for the photos on its input."""

import sys
import time

import sparrow_engine

model, paths = sys.argv[1], sys.stdin.read().splitlines()
sparrow_engine.classify(paths[:2], model)
began = time.perf_counter()
assert len(sparrow_engine.classify(paths, model)) == len(paths)
print(time.perf_counter() - began)
