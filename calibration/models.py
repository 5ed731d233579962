"""The model that photos are calibrated with. Its graphs are exported once and kept in the cache."""

import hashlib
import json
import logging
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from edge.crops import SCENE, crop
from wildsign.demo.scenes import draw_scene
from wildsign.errors import WildsignError
from wildsign.images import Pixels
from wildsign.labels import checked_name, spellings
from wildsign.model import CLASSES_KEY, PRECISIONS, Model, Whitening
from wildsign.photos import Burst
from wildsign.storage import cache_folder, sha256_of, staged

SAMPLES = "fox", "deer", "badger", "heron"
EXPORT_VERSION = 1  # raise it when the graphs change, so that cached ones are not used

log = logging.getLogger(__name__)


def own_classes(file: Path) -> list[str]:
    try:
        labels = json.loads(_session(file).get_modelmeta().custom_metadata_map[CLASSES_KEY])
    except Exception:  # ONNX Runtime's errors share no base class
        raise WildsignError(f"{file} is not a model from `export.export_model`: write it with that call.") from None
    spelling = spellings(labels)
    classes = [checked_name(spelling[label] or "") for label in labels]
    if not all(classes) or len(set(classes)) < len(classes):
        raise WildsignError(f"The classes of {file} repeat, or one is called unknown: name each species once.")
    return classes


def prepare_model(encoder: str | Path, bursts: Sequence[Burst], classes: list[str] | None = None) -> Model:
    """`encoder` is a pretrained encoder's name, or the file of a user's own model with its `classes`."""
    identity = sha256_of(encoder) if isinstance(encoder, Path) else encoder
    folder = cache_folder("models") / hashlib.sha256(f"{EXPORT_VERSION} {identity}".encode()).hexdigest()[:16]
    if not _is_intact(folder):
        _export(encoder, folder)

    session = _session(folder / "fp32.onnx")
    image, *last_layer = session.get_inputs()
    samples = _samples(image.shape[1])
    zeros = {given.name: np.zeros(given.shape, np.float32) for given in last_layer}
    outputs = [session.run(["features", "logits"], {"image": sample[None], **zeros}) for sample in samples]
    features, logits = (np.concatenate(part) for part in zip(*outputs, strict=True))
    croppable = [len(burst) > 1 or burst[0].box is not None for burst in bursts]
    return Model(
        encoder.name if isinstance(encoder, Path) else encoder,
        folder,
        json.loads((folder / "sha256.json").read_text()),
        classes,
        sum(croppable) >= len(croppable) / 2,
        samples,
        features,
        logits,
        Whitening.none(features.shape[1]),
    )


def _checksums(folder: Path) -> dict[str, str]:
    return {precision: sha256_of(folder / f"{precision}.onnx") for precision in PRECISIONS}


def _is_intact(folder: Path) -> bool:
    try:
        return bool(json.loads((folder / "sha256.json").read_text()) == _checksums(folder))
    except (OSError, ValueError):
        return False


def _export(encoder: str | Path, folder: Path) -> None:
    from export.precision import write_fp16, write_int8

    log.info("Exporting %s. This happens once.", encoder)
    with staged(folder, replace_folder=True) as scratch:
        scratch.mkdir()
        graph = scratch / "fp32.onnx"
        if isinstance(encoder, Path):
            shutil.copyfile(encoder, graph)
        else:
            from export.encoders import export_named

            export_named(encoder, graph, _samples)
        write_fp16(graph, scratch / "fp16.onnx")
        write_int8(graph, scratch / "int8.onnx", _samples(_session(graph).get_inputs()[0].shape[1]))
        (scratch / "sha256.json").write_text(json.dumps(_checksums(scratch)))


def _session(graph: Path) -> Any:
    return onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])


def _samples(size: int) -> Pixels:
    """Drawn scenes. They travel with the bundle, so a user's photo, which may show anyone, must not be one."""
    random = np.random.default_rng(0)
    return np.stack([crop(np.asarray(draw_scene(name, random)), SCENE, size) for name in SAMPLES])
