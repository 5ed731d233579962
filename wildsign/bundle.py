"""A bundle: the folder with all that a unit needs to recognise. It holds data only."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.numpy
from pydantic import BaseModel, ValidationError

from wildsign.errors import NewerFormatError, WildsignError
from wildsign.messages import ID_DIGITS, loose_fields
from wildsign.model import Graph, Model, Origin, Whitening, graph_files, verified
from wildsign.pipeline import PipelineSettings
from wildsign.species import SpeciesSet
from wildsign.storage import sha256_of, staged

FORMAT = 2
MANIFEST = "manifest.json"
MODEL, SPECIES, TEACHING = (f"{part}.safetensors" for part in ("model", "species", "teaching"))
NAMER, NAMES = "namer-int8.onnx", "names.safetensors"  # with these a station suggests names


class Manifest(BaseModel):
    format: int
    encoder: str
    pipeline: PipelineSettings
    classes: list[str] | None
    species: list[str]
    site_species: list[str] = []
    upgraded_from: Origin | None
    ids: dict[str, str]
    sha256: dict[str, str]


@dataclass(frozen=True)
class SiteList:
    """The species that may come, with what it takes to tell them by name alone."""

    names: list[str]
    texts: bytes  # safetensors: the embeddings of the `names`, and of `others` that are not on the list
    graph: Path  # from a picture to such an embedding


@dataclass(frozen=True)
class Bundle:
    folder: Path
    model: Model
    species: SpeciesSet
    manifest: Manifest

    def teaching_content(self) -> bytes:
        return self._file(TEACHING).read_bytes()

    def site_list(self) -> SiteList | None:
        names = self.manifest.site_species
        return SiteList(names, self._file(NAMES).read_bytes(), self._file(NAMER)) if names else None

    def _file(self, name: str) -> Path:
        return verified(self.folder / name, self.manifest.sha256.get(name, ""))


def read_manifest(folder: Path) -> dict[str, Any]:
    """Its fields, in this or any earlier format."""
    if not (folder / MANIFEST).is_file():
        raise WildsignError(f"{folder} is not a bundle: give the folder that `wildsign calibrate --out` made.")
    fields = loose_fields((folder / MANIFEST).read_bytes())
    if isinstance(found := fields.get("format"), int) and found > FORMAT:
        raise NewerFormatError(f"The bundle {folder}", found, FORMAT)
    return fields


def load_bundle(folder: Path) -> Bundle:
    """Each file is checked when it is first needed, so a unit can do without those it never reads."""
    fields = read_manifest(folder)
    if fields.get("format") == 1:
        raise WildsignError(
            f"The bundle {folder} is from an earlier release: run `wildsign upgrade {folder} --out NEW`, and use NEW."
        )
    try:
        manifest = Manifest.model_validate(fields)
        roles = ["encoder", "detector"] if manifest.pipeline.detector else ["encoder"]
        graph_checksums = {role: {name: manifest.sha256[name] for name in graph_files(role)} for role in roles}
        checksums = {name: manifest.sha256[name] for name in (MODEL, SPECIES, TEACHING)}
        model_id = manifest.ids["model"]
    except (ValidationError, KeyError):
        raise WildsignError(f"{folder / MANIFEST} is damaged: copy the bundle again.") from None

    arrays: dict[str, Any] = safetensors.numpy.load_file(verified(folder / MODEL, checksums[MODEL]))
    graphs = {}
    for role in roles:
        expected = {name.partition(".")[2]: array for name, array in arrays.items() if name.startswith(f"{role}.")}
        graphs[role] = Graph(role, folder, graph_checksums[role], expected.pop("samples"), expected)
    model = Model(
        manifest.encoder,
        graphs["encoder"],
        graphs.get("detector"),
        manifest.pipeline,
        manifest.classes,
        Whitening(arrays["directions"], arrays["shrinkage"]),
        manifest.upgraded_from,
    )
    vars(model)["id"] = model_id  # it must not depend on which settings this release has
    species = SpeciesSet.from_bytes(verified(folder / SPECIES, checksums[SPECIES]).read_bytes(), model)
    return Bundle(folder, model, species, manifest)


def require_replaceable(folder: Path) -> None:
    names = {path.name for path in folder.iterdir()} if folder.is_dir() else set()
    listed = loose_fields((folder / MANIFEST).read_bytes()).get("sha256") if MANIFEST in names else None
    if folder.is_file() or (names and not (isinstance(listed, dict) and names <= {MANIFEST, *listed})):
        raise WildsignError(f"{folder} holds something other than a bundle: choose another --out.")


def save_bundle(folder: Path, model: Model, species: SpeciesSet, teaching: bytes, site: SiteList | None = None) -> None:
    """Write it whole or not at all. An earlier bundle in that place is replaced."""
    require_replaceable(folder)
    folder = folder.resolve()
    with staged(folder, replace_folder=True) as scratch:
        scratch.mkdir()
        arrays: dict[str, Any] = {"directions": model.whitening.directions, "shrinkage": model.whitening.shrinkage}
        for graph in model.graphs:
            arrays[f"{graph.role}.samples"] = graph.samples
            arrays |= {f"{graph.role}.{name}": rows for name, rows in graph.expected.items()}
        (scratch / MODEL).write_bytes(safetensors.numpy.save({name: array.copy("C") for name, array in arrays.items()}))
        (scratch / SPECIES).write_bytes(species.content)
        (scratch / TEACHING).write_bytes(teaching)
        if site:
            (scratch / NAMES).write_bytes(site.texts)
            shutil.copyfile(site.graph, scratch / NAMER)
        checksums = {path.name: sha256_of(path) for path in sorted(scratch.iterdir())}
        for graph in model.graphs:
            for name in graph.checksums:
                shutil.copyfile(graph.file(name), scratch / name)
            checksums |= graph.checksums
        manifest = Manifest(
            format=FORMAT,
            encoder=model.name,
            pipeline=model.settings,
            classes=model.classes,
            species=species.rules.names,
            site_species=site.names if site else [],
            upgraded_from=model.upgraded_from,
            ids={"model": model.id, "species_set": species.id, "teaching_set": checksums[TEACHING][:ID_DIGITS]},
            sha256=checksums,
        )
        (scratch / MANIFEST).write_bytes(manifest.model_dump_json(indent=2).encode())
