import hashlib
import json
import shutil

import numpy as np
import pytest
import safetensors.numpy

from wildsign.agreement import softmax
from wildsign.appearance import Appearance, Looks
from wildsign.bundle import load_bundle, save_bundle
from wildsign.errors import WildsignError
from wildsign.species import SpeciesSet


@pytest.fixture
def copy(bundle_path, tmp_path):
    return shutil.copytree(bundle_path, tmp_path / "bundle")


@pytest.mark.parametrize("name", ["manifest.json", "model.safetensors", "species.safetensors", "int8.onnx"])
def test_a_damaged_file_is_named(copy, name):
    (copy / name).write_bytes((copy / name).read_bytes()[:-9])
    with pytest.raises(WildsignError, match=name):
        load_bundle(copy).model.graph("int8")


def test_a_newer_bundle_is_refused(copy):
    (copy / "manifest.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(WildsignError, match=r"format 2.*upgrade"):
        load_bundle(copy)


def test_a_failed_write_leaves_the_old_bundle_and_no_scraps(copy, bundle, monkeypatch):
    def fill_up(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(shutil, "copyfile", fill_up)
    with pytest.raises(OSError, match="No space"):
        save_bundle(copy, bundle.model, bundle.species, b"")
    assert list(copy.parent.iterdir()) == [copy]
    assert load_bundle(copy).teaching_content() == bundle.teaching_content()


def test_a_bundle_replaces_a_bundle_but_never_a_users_files(copy, bundle):
    save_bundle(copy, load_bundle(copy).model, bundle.species, b"new")
    assert load_bundle(copy).teaching_content() == b"new"
    (copy / "holiday.jpg").touch()
    with pytest.raises(WildsignError, match="other than a bundle"):
        save_bundle(copy, bundle.model, bundle.species, b"")


def test_a_species_set_of_format_1_keeps_its_id_and_the_score_that_its_threshold_was_set_for(bundle):
    arrays = safetensors.numpy.load(bundle.species.content)
    rules = {"format": 1, "model": bundle.model.id, "names": bundle.species.rules.names, "score": "whitened"}
    content = safetensors.numpy.save({**arrays, "rules": np.frombuffer(json.dumps(rules).encode(), np.uint8)})
    species = SpeciesSet.from_bytes(content, bundle.model)
    assert species.id == hashlib.sha256(content).hexdigest()[:12]
    assert [species.judge(Appearance(prototype)).species for prototype in species.prototypes] == species.rules.names

    seen = Appearance.of(Looks(species.prototypes[:2], np.float32([3, 2])), change=1, cropped=True)
    belief = softmax(species.head[:, :-1] @ seen.features + species.head[:, -1])
    cosines = species.directions(species.prototypes) @ species.directions(seen.features)
    assert species.judge(seen).score == pytest.approx(belief @ cosines, abs=1e-5)
