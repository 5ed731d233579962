"""A bundle of format 1 as one of today's. Its encoder and its examples carry over, and all else is fitted again."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, ValidationError

from calibration.examples import Example, pack, records_in
from calibration.fitting import fit_whitening
from calibration.models import prepare_model
from calibration.threshold import calibrate_species
from wildsign.appearance import Appearance, Crops
from wildsign.bundle import FORMAT, MANIFEST, SPECIES, TEACHING, read_manifest, require_replaceable, save_bundle
from wildsign.errors import WildsignError
from wildsign.messages import loose_fields
from wildsign.model import Features, Origin, verified
from wildsign.species import SpeciesSet

BACKGROUND_SHARE = 0.25  # of the empty scene's features had been taken off a crop's


class _OldManifest(BaseModel):
    encoder: str
    crops: bool
    classes: list[str] | None
    species: list[str]
    ids: Origin
    sha256: dict[str, str]


def upgrade_bundle(folder: Path, out: Path, detector: str) -> SpeciesSet:
    fields = read_manifest(folder)
    if fields.get("format") == FORMAT:
        raise WildsignError(f"{folder} is already in this release's format: use it as it is.")
    require_replaceable(out)
    try:
        old = _OldManifest.model_validate(fields)
        graph, species, teaching = (
            verified(folder / name, old.sha256[name]) for name in ("fp32.onnx", SPECIES, TEACHING)
        )
    except (ValidationError, KeyError):
        raise WildsignError(f"{folder / MANIFEST} is damaged: copy the bundle again.") from None

    rate = loose_fields(safetensors.numpy.load_file(species)["rules"].tobytes())["false_unknown_rate"]
    examples = [
        Example(label, _appearance(parts, own_head=bool(old.classes)), site, weight, parts.get("colour"))
        for (label, site, weight, *_), parts in records_in(teaching.read_bytes())
    ]
    model = prepare_model(graph, detector, old.classes)
    settings = model.settings.model_copy(update={"crops": old.crops})
    whitening = fit_whitening(examples, model.width)
    model = replace(model, name=old.encoder, settings=settings, whitening=whitening, upgraded_from=old.ids)
    upgraded = calibrate_species(examples, old.species, model, "published", float(str(rate))).species
    save_bundle(out, model, upgraded, pack(examples))
    return upgraded


def _appearance(parts: dict[str, Features], own_head: bool) -> Appearance:
    def restored(features: Features) -> Features:
        if own_head or "backdrop" not in parts:
            return features
        return ((1 - BACKGROUND_SHARE) * features + BACKGROUND_SHARE * parts["backdrop"]).astype(np.float32)

    if "looks" not in parts:
        return Appearance(restored(parts["features"]), parts.get("logits"))
    weights = parts["look_weights"]
    crops = Crops(restored(parts["looks"]), weights, np.zeros(len(weights), bool), parts.get("look_logits"))
    return replace(Appearance.of(crops), clarity=None)
