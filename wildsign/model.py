"""The part of a bundle that rarely changes: the graphs, their self-check samples and the whitening."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from wildsign.errors import WildsignError
from wildsign.images import Pixels
from wildsign.messages import ID_DIGITS
from wildsign.storage import sha256_of

Features = NDArray[np.float32]

HEAD_CAPACITY = 256  # species that fit the engine's padded last layer
PRECISIONS = ("fp32", "fp16", "int8")
CLASSES_KEY = "wildsign.classes"  # in the ONNX metadata of a user's own model


def unit_length(features: Features) -> Features:
    scaled: Features = features / np.maximum(np.linalg.norm(features, axis=-1, keepdims=True), 1e-12)
    return scaled


def similarity(first: Features, second: Features) -> Features:
    cosine: Features = (unit_length(first) * unit_length(second)).sum(-1)
    return cosine


@dataclass(frozen=True, eq=False)
class Whitening:
    """Shrinks the directions in which one species varies, such as pose, light and background."""

    directions: Features  # orthonormal rows
    shrinkage: Features  # the share of each that is removed

    @classmethod
    def none(cls, width: int) -> "Whitening":
        return cls(np.zeros((0, width), np.float32), np.zeros(0, np.float32))

    def __call__(self, features: Features) -> Features:
        removed: Features = (features @ self.directions.T * self.shrinkage) @ self.directions
        return features - removed


@dataclass(frozen=True, eq=False)
class Model:
    encoder: str
    folder: Path
    checksums: dict[str, str]  # of each precision's graph
    classes: list[str] | None  # the outputs of a user's own head; None where the last layer is an input
    crops: bool  # False where it was calibrated on whole frames, so that the unit must not crop either
    samples: Pixels
    sample_features: Features
    sample_logits: Features
    whitening: Whitening

    @property
    def size(self) -> int:
        return int(self.samples.shape[1])

    @property
    def width(self) -> int:
        return int(self.sample_features.shape[1])

    @cached_property
    def id(self) -> str:
        content = f"{self.checksums['fp32']} {self.crops}".encode() + self.whitening.directions.tobytes()
        return hashlib.sha256(content).hexdigest()[:ID_DIGITS]

    def graph(self, precision: str) -> Path:
        return verified(self.folder / f"{precision}.onnx", self.checksums[precision])


def verified(path: Path, checksum: str) -> Path:
    if not path.is_file() or sha256_of(path) != checksum:
        raise WildsignError(f"{path} is missing or damaged: copy the bundle again, or calibrate again.")
    return path
