import hashlib
import json
import shutil

import numpy as np
import pytest
import safetensors.numpy

from wildsign.appearance import Appearance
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


def test_a_species_set_of_format_1_opens_with_its_id_and_treats_its_species_alike(bundle):
    arrays = safetensors.numpy.load(bundle.species.content)
    rules = bundle.species.rules.model_copy(update={"format": 1}).model_dump_json(exclude={"likeness"})
    content = safetensors.numpy.save({**arrays, "rules": np.frombuffer(rules.encode(), np.uint8)})
    species = SpeciesSet.from_bytes(content, bundle.model)
    assert species.id == hashlib.sha256(content).hexdigest()[:12]
    verdicts = [species.judge(Appearance(prototype)) for prototype in species.prototypes]
    assert [(one.species, round(one.score, 3)) for one in verdicts] == [(name, 1) for name in species.rules.names]
