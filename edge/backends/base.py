"""What a back end is, and the check that each passes before it is used."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from wildsign.errors import WildsignError
from wildsign.model import Graph, blank_inputs, similarity

Arrays = dict[str, NDArray[Any]]

# The lowest cosine to the FP32 reference that passes. Sound INT8 gives 0.95 to 0.995, and broken INT8 0.1.
LEAST_SIMILARITY = {"fp32": 0.999, "fp16": 0.995, "weak-fp16": 0.995, "int8": 0.93}
# The most that a side or a score of a detector's best box may differ from it.
MOST_DIFFERENCE = {"fp32": 0.01, "fp16": 0.05, "weak-fp16": 0.05, "int8": 0.1}
CHECKED_PATCHES = 8


class BackendError(WildsignError):
    pass


class Backend(Protocol):
    name: str
    workers: int  # how many threads it takes to keep it busy
    inputs: dict[str, tuple[int, ...]]  # their shapes; the length of `patches` varies

    def run(self, inputs: Arrays) -> Arrays:
        """Any thread may call it. An array that is given again must not have been changed."""

    def close(self) -> None: ...


def self_check(backend: Backend, graph: Graph, precision: str) -> None:
    """Wrong engines build without complaint, so each must reproduce the bundle's samples."""
    inputs, random = blank_inputs(backend.inputs), np.random.default_rng(0)
    if "weights" in inputs:
        inputs = {name: random.standard_normal(blank.shape, np.float32) for name, blank in inputs.items()}
    for index, sample in enumerate(graph.samples):
        expected = {name: rows[index] for name, rows in graph.expected.items()}
        if problem := _problem_with(backend, {"image": sample[None], **inputs}, expected, precision):
            raise BackendError(f"{backend.name} gave {problem} in the {graph.role}'s self-check.")


def _problem_with(backend: Backend, inputs: Arrays, expected: Arrays, precision: str) -> str | None:
    passes = [backend.run(inputs)]
    if "weights" in inputs:
        expected = {**expected, "logits": passes[0]["features"][0] @ inputs["weights"] + inputs["bias"]}
    if "context" in inputs:  # with the rest as their context, a few patches must give what they gave before
        patches = np.argsort(-expected["scores"].max(1))[:CHECKED_PATCHES].astype(np.int32)
        passes.append(backend.run({**inputs, "patches": patches, "context": passes[0]["memory"]}))
    for outputs in passes:
        got = {name: outputs[name][0] for name in expected}
        if not all(np.isfinite(values).all() for values in got.values()):
            return "NaN or infinity"
        if problem := (_wrong_boxes if "boxes" in got else _wrong_vectors)(got, expected, precision):
            return problem
    return None


def _wrong_vectors(got: Arrays, expected: Arrays, precision: str) -> str | None:
    for name, wanted in expected.items():
        agreement = float(similarity(got[name], wanted))
        length = np.linalg.norm(got[name]) / np.linalg.norm(wanted)
        if agreement < LEAST_SIMILARITY[precision] or not 0.9 < length < 1.1:
            return f"wrong {name} (cosine {agreement:.3f})"
    return None


def _wrong_boxes(got: Arrays, expected: Arrays, precision: str) -> str | None:
    """Some detectors rank their boxes, so the best one may come in any row."""
    rows, wanted = (np.hstack([one["boxes"], one["scores"]]) for one in (got, expected))
    best = wanted[expected["scores"].max(1).argmax()]
    difference = max(np.abs(rows - best).max(1).min(), got["scores"].max() - expected["scores"].max())
    return f"wrong boxes (off by {difference:.2f})" if difference > MOST_DIFFERENCE[precision] else None
