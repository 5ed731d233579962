"""The part of a bundle that rarely changes: the graphs, the pipeline's settings and the whitening."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from wildsign.errors import WildsignError
from wildsign.images import Pixels
from wildsign.messages import ID_DIGITS
from wildsign.pipeline import PipelineSettings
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


def blank_inputs(shapes: Mapping[str, Sequence[Any]]) -> dict[str, NDArray[Any]]:
    """What a graph with these inputs takes beside an image, for a plain pass over all of it."""
    if context := shapes.get("context"):
        return {"patches": np.arange(context[-2], dtype=np.int32), "context": _no_context(tuple(context))}
    return {name: np.zeros(shape, np.float32) for name, shape in shapes.items() if name != "image"}


@cache
def _no_context(shape: tuple[int, ...]) -> NDArray[np.float16]:
    """One array for all passes, so that it takes no memory and is not sent to a GPU again."""
    return np.zeros(shape, np.float16)


def graph_files(role: str) -> list[str]:
    """The FP32 and FP16 graphs share the last file."""
    return [*(f"{role}-{precision}.onnx" for precision in PRECISIONS), f"{role}.weights"]


@dataclass(frozen=True, eq=False)
class Graph:
    """One network in each precision, with what it must give for a few pictures."""

    role: str  # encoder or detector
    folder: Path
    checksums: dict[str, str]  # by file name
    samples: Pixels
    expected: dict[str, Features]  # by output name, with a row for each sample

    @cached_property
    def id(self) -> str:
        return hashlib.sha256(" ".join(sorted(self.checksums.values())).encode()).hexdigest()[:16]

    def file(self, name: str) -> Path:
        return verified(self.folder / name, self.checksums[name])

    def path(self, precision: str) -> Path:
        if precision != "int8":
            self.file(f"{self.role}.weights")
        return self.file(f"{self.role}-{precision}.onnx")


class Origin(BaseModel, frozen=True):
    """The ids that an upgraded bundle had, by which a station knows its features and lessons."""

    model: str
    species_set: str


@dataclass(frozen=True, eq=False)
class Model:
    name: str  # the encoder's
    encoder: Graph
    detector: Graph | None
    settings: PipelineSettings
    classes: list[str] | None  # the outputs of a user's own head; None where the last layer is an input
    whitening: Whitening
    upgraded_from: Origin | None = None

    @property
    def graphs(self) -> list[Graph]:
        return [self.encoder, self.detector] if self.detector else [self.encoder]

    @property
    def size(self) -> int:
        return int(self.encoder.samples.shape[1])

    @property
    def width(self) -> int:
        return int(self.encoder.expected["features"].shape[1])

    @cached_property
    def encoder_id(self) -> str:
        """Features can be compared wherever this is the same."""
        return hashlib.sha256(f"{self.name} {self.size} {self.settings.crops}".encode()).hexdigest()[:ID_DIGITS]

    @cached_property
    def pipeline_id(self) -> str:
        """Stands for all that a visit's features depend on."""
        return " ".join([*(graph.id for graph in self.graphs), self.settings.model_dump_json()])

    @cached_property
    def id(self) -> str:
        return hashlib.sha256(self.pipeline_id.encode() + self.whitening.directions.tobytes()).hexdigest()[:ID_DIGITS]


def verified(path: Path, checksum: str) -> Path:
    if not path.is_file() or sha256_of(path) != checksum:
        raise WildsignError(f"{path} is missing or damaged: copy the bundle again, or calibrate again.")
    return path
