"""A bundle: the folder with all that a unit needs to recognise. It holds data only."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.numpy
from pydantic import BaseModel, ValidationError

from wildsign.errors import NewerFormatError, WildsignError
from wildsign.messages import ID_DIGITS, loose_fields
from wildsign.model import PRECISIONS, Model, Whitening, verified
from wildsign.species import SpeciesSet
from wildsign.storage import sha256_of, staged

FORMAT = 1
MANIFEST, MODEL, SPECIES, TEACHING = (
    "manifest.json",
    "model.safetensors",
    "species.safetensors",
    "teaching.safetensors",
)
_GRAPHS = {precision: f"{precision}.onnx" for precision in PRECISIONS}
_FILES = {MODEL, SPECIES, TEACHING, *_GRAPHS.values()}


class Manifest(BaseModel):
    format: int
    encoder: str
    crops: bool
    classes: list[str] | None
    species: list[str]
    ids: dict[str, str]
    sha256: dict[str, str]


@dataclass(frozen=True)
class Bundle:
    model: Model
    species: SpeciesSet
    manifest: Manifest

    def teaching_content(self) -> bytes:
        return verified(self.model.folder / TEACHING, self.manifest.sha256[TEACHING]).read_bytes()


def load_bundle(folder: Path) -> Bundle:
    """Each file is checked when it is first needed, so a unit can do without those it never reads."""
    if not (folder / MANIFEST).is_file():
        raise WildsignError(f"{folder} is not a bundle: give the folder that `wildsign calibrate --out` made.")
    text = (folder / MANIFEST).read_bytes()
    if isinstance(found := loose_fields(text).get("format"), int) and found > FORMAT:
        raise NewerFormatError(f"The bundle {folder}", found, FORMAT)
    try:
        manifest = Manifest.model_validate_json(text)
        checksums = {name: manifest.sha256[name] for name in _FILES}
    except (ValidationError, KeyError):
        raise WildsignError(f"{folder / MANIFEST} is damaged: copy the bundle again.") from None

    arrays = safetensors.numpy.load_file(verified(folder / MODEL, checksums[MODEL]))
    model = Model(
        manifest.encoder,
        folder,
        {precision: checksums[name] for precision, name in _GRAPHS.items()},
        manifest.classes,
        manifest.crops,
        arrays["samples"],
        arrays["features"],
        arrays["logits"],
        Whitening(arrays["directions"], arrays["shrinkage"]),
    )
    species = SpeciesSet.from_bytes(verified(folder / SPECIES, checksums[SPECIES]).read_bytes(), model)
    return Bundle(model, species, manifest)


def require_replaceable(folder: Path) -> None:
    names = {path.name for path in folder.iterdir()} if folder.is_dir() else set()
    if folder.is_file() or (names and not (MANIFEST in names and names <= {MANIFEST, *_FILES})):
        raise WildsignError(f"{folder} holds something other than a bundle: choose another --out.")


def save_bundle(folder: Path, model: Model, species: SpeciesSet, teaching: bytes) -> None:
    """Write it whole or not at all. An earlier bundle in that place is replaced."""
    require_replaceable(folder)
    folder = folder.resolve()
    with staged(folder, replace_folder=True) as scratch:
        scratch.mkdir()
        arrays: dict[str, Any] = {
            "samples": model.samples,
            "features": model.sample_features,
            "logits": model.sample_logits,
            "directions": model.whitening.directions,
            "shrinkage": model.whitening.shrinkage,
        }
        (scratch / MODEL).write_bytes(safetensors.numpy.save({name: array.copy("C") for name, array in arrays.items()}))
        (scratch / SPECIES).write_bytes(species.content)
        (scratch / TEACHING).write_bytes(teaching)
        checksums = {path.name: sha256_of(path) for path in sorted(scratch.iterdir())}
        for precision, name in _GRAPHS.items():
            shutil.copyfile(model.graph(precision), scratch / name)
            checksums[name] = model.checksums[precision]
        manifest = Manifest(
            format=FORMAT,
            encoder=model.encoder,
            crops=model.crops,
            classes=model.classes,
            species=species.rules.names,
            ids={"model": model.id, "species_set": species.id, "teaching_set": checksums[TEACHING][:ID_DIGITS]},
            sha256=checksums,
        )
        (scratch / MANIFEST).write_bytes(manifest.model_dump_json(indent=2).encode())
