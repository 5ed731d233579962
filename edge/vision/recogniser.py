"""The bundle's two networks, ready to run on frames."""

import time
from contextlib import ExitStack, closing
from typing import NamedTuple

import numpy as np

from edge.backends import BackendName, open_backend
from edge.backends.base import Arrays, Backend, BackendError
from edge.vision.crops import SCENE, WHOLE, crop, raise_contrast, square_around
from edge.vision.episode import Frame
from wildsign.images import Pixels
from wildsign.labels import NOT_SPECIES
from wildsign.model import HEAD_CAPACITY, Features, Graph, Model
from wildsign.photos import Box
from wildsign.species import SpeciesSet


class Embedding(NamedTuple):
    features: Features
    logits: Features | None  # None while there is no head yet


class _Watched:
    """A back end that is counted and timed, and whose NaN is a fault and never a verdict."""

    def __init__(self, backend: Backend) -> None:
        self.name, self.workers, self.inputs, self.close = backend.name, backend.workers, backend.inputs, backend.close
        self._backend = backend
        self.passes = 0
        self.latency: float | None = None  # of the last pass, in seconds

    def run(self, inputs: Arrays) -> Arrays:
        began = time.perf_counter()
        outputs = self._backend.run(inputs)
        self.latency = time.perf_counter() - began
        self.passes += 1
        if not all(np.isfinite(values).all() for name, values in outputs.items() if name != "memory"):
            raise BackendError(f"{self.name} gave NaN or infinity: run `wildsign doctor`.")
        return outputs


def _padded(head: Features) -> Arrays:
    """The head as the encoder's graph takes it, so that a new species needs no new engine."""
    full = np.pad(head, ((0, HEAD_CAPACITY - len(head)), (0, 0)))
    return {"weights": full[:, :-1].T.copy(), "bias": full[:, -1].copy()}


class Recogniser:
    def __init__(
        self, model: Model, species: SpeciesSet | None, choice: BackendName = "auto", many_visits: bool = False
    ) -> None:
        self.model, self.settings = model, model.settings
        self.faults: list[str] = []
        with ExitStack() as opened:

            def start(graph: Graph) -> _Watched:
                backend, faults = open_backend(graph, choice, many_visits)
                self.faults += faults
                return _Watched(opened.enter_context(closing(backend)))

            self.detector = start(model.detector) if model.detector else None  # first: it takes most memory to load
            self.encoder = start(model.encoder)
            self.close = opened.pop_all().close
        self.networks = [network for network in (self.encoder, self.detector) if network]
        self.backend_name = min(network.name for network in self.networks)  # "cpu", if either fell back to it
        self._columns = [index for index, name in enumerate(model.classes or []) if name not in NOT_SPECIES]
        self._head = {} if model.classes else _padded(np.zeros((0, model.width + 1), np.float32))
        if species:
            self.use(species)

    def use(self, species: SpeciesSet) -> None:
        self.species = species
        if not self.model.classes:
            self._head, self._columns = _padded(species.head), list(range(len(species.head)))

    def crop(self, frame: Frame, box: Box | None) -> Pixels:
        """What the encoder is shown of this box, or of the whole frame."""
        settings = self.settings
        region = square_around(box, frame.pixels(), settings.margin, settings.least_side) if box else SCENE
        if not self.detector:  # the photo is a crop already, and has no banners
            region = WHOLE
        pixels = crop(frame.pixels(int(self.model.size / region.height)), region, self.model.size)
        return raise_contrast(pixels) if settings.contrast else pixels

    def embed(self, frame: Frame, box: Box | None) -> Embedding:
        if ("embedding", box) not in frame.results:
            frame.results["embedding", box] = self.encode(self.crop(frame, box))
        embedding: Embedding = frame.results["embedding", box]
        return embedding

    def encode(self, pixels: Pixels) -> Embedding:
        outputs = self.encoder.run({"image": pixels[None], **self._head})
        return Embedding(outputs["features"][0], outputs["logits"][0, self._columns] if self._columns else None)
