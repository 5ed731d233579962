"""What a back end is, and the check that each passes before it is used."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from wildsign.errors import WildsignError
from wildsign.images import Pixels
from wildsign.model import HEAD_CAPACITY, Features, Model, similarity

# The lowest cosine to the FP32 reference that passes. Sound INT8 gives 0.95 to 0.995, and broken INT8 0.1.
LEAST_SIMILARITY = {"fp32": 0.999, "fp16": 0.995, "weak-fp16": 0.995, "int8": 0.93}


class BackendError(WildsignError):
    pass


@dataclass(frozen=True, eq=False)
class LastLayer:
    """The head as the graph takes it: padded to a fixed capacity."""

    weights: Features
    bias: Features

    @classmethod
    def padded(cls, head: Features) -> "LastLayer":
        full = np.pad(head, ((0, HEAD_CAPACITY - len(head)), (0, 0)))
        return cls(full[:, :-1].T.copy(), full[:, -1].copy())


class Backend(Protocol):
    name: str
    workers: int  # how many threads it takes to keep it busy

    def run(self, image: Pixels, layer: LastLayer) -> tuple[Features, Features]:
        """Features and logits. Any thread may call it."""

    def close(self) -> None: ...


def self_check(backend: Backend, model: Model, precision: str) -> None:
    """Wrong engines build without complaint, so each must reproduce the bundle's samples."""
    head = np.random.default_rng(0).normal(size=(HEAD_CAPACITY, model.width + 1)).astype(np.float32)
    layer = LastLayer.padded(head)
    for sample, reference, own_logits in zip(model.samples, model.sample_features, model.sample_logits, strict=True):
        features, logits = backend.run(sample, layer)
        wanted = own_logits if model.classes else features @ layer.weights + layer.bias
        for name, got, expected in (("features", features, reference), ("logits", logits, wanted)):
            if not np.isfinite(got).all():
                raise BackendError(f"{backend.name} gave NaN or infinite {name} in the self-check.")
            agreement = float(similarity(got, expected))
            if (
                agreement < LEAST_SIMILARITY[precision]
                or not 0.9 < np.linalg.norm(got) / np.linalg.norm(expected) < 1.1
            ):
                raise BackendError(f"{backend.name} gave wrong {name} in the self-check (cosine {agreement:.3f}).")
