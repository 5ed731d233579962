import json
import shutil

import pytest

from wildsign.bundle import load_bundle, save_bundle
from wildsign.errors import WildsignError


@pytest.fixture
def copy(bundle_path, tmp_path):
    return shutil.copytree(bundle_path, tmp_path / "bundle")


@pytest.mark.parametrize("name", ["manifest.json", "model.safetensors", "species.safetensors", "detector-int8.onnx"])
def test_a_damaged_file_is_named(copy, name):
    (copy / name).write_bytes((copy / name).read_bytes()[:-9])
    with pytest.raises(WildsignError, match=name):
        load_bundle(copy).model.detector.path("int8")


def test_a_newer_bundle_is_refused(copy):
    (copy / "manifest.json").write_text(json.dumps({"format": 3}))
    with pytest.raises(WildsignError, match=r"format 3.*upgrade"):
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
