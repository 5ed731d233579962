"""The encoder and detector that photos are calibrated with. Their graphs are exported once and kept in the cache."""

import hashlib
import json
import logging
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import safetensors.numpy

from wildsign.bundle import SiteList
from wildsign.demo.scenes import draw_scene
from wildsign.errors import WildsignError
from wildsign.images import Pixels
from wildsign.labels import checked_name, label_key, spellings
from wildsign.model import CLASSES_KEY, Graph, Model, Whitening, blank_inputs, graph_files
from wildsign.pipeline import DetectorSettings, PipelineSettings
from wildsign.storage import cache_folder, in_turn, sha256_of, staged

EXPORT_VERSION = 6  # raise it when the graphs change, so that cached ones are not used
SAMPLES = {"encoder": ("fox", "deer", "badger", "heron"), "detector": ("fox", "deer")}
NO_DETECTOR = "none"
# An animal that is more like one of these than like any on the site's list gets no name.
OTHER_ANIMALS = """antelope armadillo badger bat bear beaver bird bison buffalo camel cat cow crocodile deer dog duck
    elephant fox frog giraffe goat hare hedgehog hippopotamus horse hyena kangaroo leopard lion lizard marten mongoose
    monkey mouse opossum otter owl pig porcupine raccoon rhinoceros sheep skunk snake squirrel tapir tortoise turkey
    wolf zebra""".split()  # noqa: SIM905
# OWL-ViT's were chosen on half of the visits of docs/figures.md. YOLO's lie around MegaDetector's usual 0.2.
OWLVIT = {
    "least": 0.005,
    "moving": 0.02,
    "disturbed": 0.04,
    "single": 0.03,
    "still": 0.08,
    "sure": 0.15,
    "person": 0.1,
    "vehicle": 0.014,
    "somebody": 0.03,
}
YOLO = {
    "least": 0.02,
    "moving": 0.1,
    "disturbed": 0.2,
    "single": 0.2,
    "still": 0.4,
    "sure": 0.6,
    "person": 0.3,
    "vehicle": 0.3,
    "somebody": 0.05,
}

Writer = Callable[[Path], Any]  # writes an FP32 graph, and returns what to remember of it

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


def prepare_model(encoder: str | Path, detector: str, classes: list[str] | None = None) -> Model:
    """`encoder` is a pretrained encoder's name, or a graph's file. `classes` are those of the user's own head."""
    # First, since a mistyped file should not cost the encoder's export.
    detector_graph, detector_settings = (None, None) if detector.lower() == NO_DETECTOR else _prepare_detector(detector)
    encoder_graph = _prepare_encoder(encoder)
    return Model(
        encoder.name if isinstance(encoder, Path) else encoder,
        encoder_graph,
        detector_graph,
        PipelineSettings(detector=detector_settings, contrast=not classes),
        classes,
        Whitening.none(encoder_graph.expected["features"].shape[1]),
    )


def prepare_site_list(names: list[str]) -> SiteList:
    from export.int8 import write_int8
    from export.namers import NAMER, SIZE, embed_names, export_namer

    folder = cache_folder("models") / hashlib.sha256(f"{EXPORT_VERSION} {NAMER}".encode()).hexdigest()[:16]
    graph, embedded = folder / "int8.onnx", folder / "others.safetensors"
    with in_turn(folder):
        if not (graph.is_file() and embedded.is_file()):
            with _exporting(NAMER, folder) as (source, scratch):
                samples = _samples("encoder", SIZE, SIZE)
                export_namer(source, samples)
                write_int8(source, scratch / graph.name, samples)
                by_name = dict(zip(OTHER_ANIMALS, embed_names(OTHER_ANIMALS), strict=True))
                safetensors.numpy.save_file(by_name, scratch / embedded.name)
    keys = [label_key(name) for name in names]
    words = {word for key in keys for word in key.split()}  # "deer" would take every roe deer
    others = [row for name, row in sorted(safetensors.numpy.load_file(embedded).items()) if name not in words]
    texts = {"names": embed_names(keys)}
    texts["others"] = np.array(others, np.float32).reshape(-1, texts["names"].shape[1])
    return SiteList(names, safetensors.numpy.save(texts), graph)


def _prepare_encoder(encoder: str | Path) -> Graph:
    def write(path: Path) -> None:
        if isinstance(encoder, Path):
            path.symlink_to(encoder.resolve())
        else:
            from export.encoders import export_named

            export_named(encoder, path, lambda *sides: _samples("encoder", *sides))

    return _cached("encoder", encoder, write)[0]


def _prepare_detector(detector: str) -> tuple[Graph, DetectorSettings]:
    file = Path(detector)

    def write_own(path: Path) -> Any:
        from export.yolo import export_yolo

        return export_yolo(file, path, lambda *sides: _samples("detector", *sides))

    def write_named(path: Path) -> None:
        from export.detectors import SIZE, export_owlvit

        export_owlvit(detector, path, _samples("detector", SIZE, SIZE))

    if file.suffix.lower() == ".onnx" or file.is_file():
        graph, kinds = _cached("detector", file, write_own)
        return graph, DetectorSettings(name=file.name, kinds=kinds, letterbox=True, **YOLO)
    return _cached("detector", detector, write_named)[0], DetectorSettings(name=detector, **OWLVIT)


def _cached(role: str, source: str | Path, write: Writer) -> tuple[Graph, Any]:
    identity = f"{EXPORT_VERSION} {role} {sha256_of(source) if isinstance(source, Path) else source}"
    folder = cache_folder("models") / hashlib.sha256(identity.encode()).hexdigest()[:16]
    with in_turn(folder):  # a second export would replace the files under the first one's user
        try:
            record = json.loads((folder / "record.json").read_text())
            intact = record["sha256"] == _checksums(folder, role)
        except (OSError, ValueError):
            intact = False
        if not intact:
            record = _export(role, source, folder, write)
    expected = safetensors.numpy.load_file(folder / "check.safetensors")
    checksums = {name: record["sha256"][name] for name in graph_files(role)}
    return Graph(role, folder, checksums, expected.pop("samples"), expected), record["notes"]


def _checksums(folder: Path, role: str) -> dict[str, str]:
    return {name: sha256_of(folder / name) for name in (*graph_files(role), "check.safetensors")}


@contextmanager
def _exporting(name: str | Path, folder: Path) -> Iterator[tuple[Path, Path]]:
    """A place for the FP32 graph, which is not kept, and a folder that takes the place of `folder` if all goes well."""
    log.info("Exporting %s. This happens once.", name)
    with staged(folder, replace_folder=True) as scratch, tempfile.TemporaryDirectory(dir=folder.parent) as temporary:
        scratch.mkdir()
        yield Path(temporary, "graph.onnx"), scratch


def _export(role: str, name: str | Path, folder: Path, write: Writer) -> dict[str, Any]:
    from export.precision import write_precisions

    with _exporting(name, folder) as (source, scratch):
        notes = write(source)
        check = _reference(source, role)
        safetensors.numpy.save_file(check, scratch / "check.safetensors")
        write_precisions(source, scratch, role, check["samples"])
        record = {"sha256": _checksums(scratch, role), "notes": notes}
        (scratch / "record.json").write_text(json.dumps(record))
    return record


def _reference(graph: Path, role: str) -> dict[str, Any]:
    """The self-check's pictures, and what the graph gives for them."""
    session = _session(graph)
    shapes = {given.name: given.shape for given in session.get_inputs()}
    samples, blank = _samples(role, *shapes["image"][1:3]), blank_inputs(shapes)
    names = [output.name for output in session.get_outputs() if output.name != "memory"]
    results = zip(*(session.run(names, {"image": sample[None], **blank}) for sample in samples), strict=True)
    return {"samples": samples, **dict(zip(names, map(np.concatenate, results), strict=True))}


def _session(graph: Path) -> Any:
    return onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])


def _samples(role: str, height: int, width: int) -> Pixels:
    """Drawn scenes. They travel with the bundle, so a user's photo, which may show anyone, must not be one."""
    random = np.random.default_rng(0)
    return np.stack([np.asarray(draw_scene(name, random).resize((width, height))) for name in SAMPLES[role]])
