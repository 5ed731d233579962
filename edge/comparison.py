"""Compare an engine with the CPU, on more kinds of picture than the self-check has."""

import multiprocessing
import statistics
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from edge.backends.base import Arrays, Backend, BackendError, self_check
from edge.vision.crops import resized
from wildsign.errors import first_line
from wildsign.images import Pixels
from wildsign.model import Graph, blank_inputs, similarity

NIGHT = 0.3  # of the day's brightness


class Comparison(NamedTuple):
    agrees: bool | None  # None where the CPU back end cannot run
    text: str


def compare_with_cpu(engine: Backend, graph: Graph, frames: Sequence[Pixels] = ()) -> Comparison:
    """On the bundle's samples, the same by night, and these frames."""
    height, width = graph.samples.shape[1:3]
    by_night = (NIGHT * graph.samples.mean(-1, keepdims=True)).astype(np.uint8).repeat(3, -1)
    pictures = np.stack([*graph.samples, *by_night, *(resized(frame, width, height) for frame in frames)])
    try:
        # In a process of its own, since ONNX Runtime can abort on a board. A fork would break CUDA.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as apart:
            expected, seconds = apart.submit(_on_cpu, graph, pictures).result()
    except Exception as error:  # ONNX Runtime's errors share no base class
        cause = "it aborts, as it may while cores are offline" if isinstance(error, BrokenProcessPool) else None
        return Comparison(
            None,
            f"The {graph.role} passed its self-check, but ONNX Runtime gave nothing to compare it with, "
            f"and cannot take its place: {cause or first_line(error)}.",
        )

    figures = f"{len(pictures)} pictures, {_distance(_results(engine, pictures)[0], expected)}"
    figures += f", {1000 * seconds:.1f} ms on cpu fp32"
    try:
        self_check(engine, replace(graph, samples=pictures, expected=expected), engine.name.split()[-1])
    except BackendError as error:
        return Comparison(False, f"The {graph.role} differs from the CPU ({figures}): {error}")
    return Comparison(True, f"The {graph.role} agrees with the CPU ({figures}).")


def _on_cpu(graph: Graph, pictures: Pixels) -> tuple[Arrays, float]:
    from edge.backends.cpu import CpuBackend

    return _results(CpuBackend(graph, "fp32"), pictures)


def _results(backend: Backend, pictures: Pixels) -> tuple[Arrays, float]:
    """Each output with a row for each picture, and the median seconds of one pass."""
    blank, outputs, seconds = blank_inputs(backend.inputs), [], []
    for picture in pictures:
        began = time.perf_counter()
        outputs.append(backend.run({"image": picture[None], **blank}))
        outputs[-1].pop("memory", None)
        seconds.append(time.perf_counter() - began)
    return {name: np.concatenate([one[name] for one in outputs]) for name in outputs[0]}, statistics.median(seconds)


def _distance(got: Arrays, expected: Arrays) -> str:
    if "features" in got:
        return f"least cosine {similarity(got['features'], expected['features']).min():.5f}"
    return f"best scores within {np.abs(got['scores'].max((1, 2)) - expected['scores'].max((1, 2))).max():.4f}"
