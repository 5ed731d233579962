"""Models other than the default: a user's own CNN with a two-layer head, other timm encoders, and open_clip."""

import json
import logging
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import open_clip
import pytest
import safetensors.torch
import timm
import torch
from PIL import Image
from torch import nn

from calibration.calibrate import make_bundle
from calibration.models import prepare_model
from edge import classify
from edge.backends import open_backend
from edge.vision.crops import SCENE, crop
from export import export_model
from tests.support import rtx
from tests.support.processes import wildsign
from wildsign.bundle import load_bundle
from wildsign.demo.scenes import draw_animal, draw_background, draw_photos
from wildsign.errors import WildsignError
from wildsign.listings import read_labelled

CNN, CLASSES, SIZE = "resnet18.a1_in1k", ["fox", "deer", "badger"], 96


@pytest.fixture(scope="module")
def trained():
    torch.manual_seed(0)
    random, images = np.random.default_rng(0), []
    for number in range(90):
        image, animal = (
            draw_background(random).crop((0, 150, 330, 480)),
            draw_animal(CLASSES[number % 3], random.uniform(0.8, 1.3)),
        )
        image.paste(animal, random.integers(-40, 60, 2).tolist(), animal)
        images.append(crop(np.asarray(image)[:, :: (-1) ** (number // 3)].copy(), SCENE, SIZE))
    encoder = timm.create_model(CNN, pretrained=True, num_classes=0).eval()
    head = nn.Sequential(nn.Linear(512, 64), nn.ReLU(), nn.Dropout(0.2), nn.Linear(64, 3))
    with torch.no_grad():
        features = encoder((torch.tensor(np.stack(images)).permute(0, 3, 1, 2) / 255 - 0.45) / 0.225)
    optimiser = torch.optim.AdamW(head.parameters(), 0.005)
    for _ in range(100):
        optimiser.zero_grad()
        nn.functional.cross_entropy(head(features), torch.arange(90) % 3).backward()
        optimiser.step()
    return encoder, head


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    return draw_photos(tmp_path_factory.mktemp("few"), dict.fromkeys(CLASSES, 2))


def test_a_users_own_model_goes_through_to_an_engine(trained, few, tmp_path):
    export_model(*trained, tmp_path / "mine.onnx", classes=CLASSES, size=SIZE)
    assert trained[1].training
    flags = "--model", tmp_path / "mine.onnx", "--out", tmp_path / "bundle", "--false-unknown-rate", 0.2
    wildsign("calibrate", few, *flags)
    bundle = load_bundle(tmp_path / "bundle")
    assert (bundle.species.rules.score, bundle.species.rules.names, len(bundle.species.head)) == (
        "published",
        CLASSES,
        0,
    )

    assert "MatMulInteger" not in {node.op_type for node in onnx.load(bundle.model.encoder.path("int8")).graph.node}
    assert bundle.model.settings.crops
    unseen = draw_photos(tmp_path / "unseen", dict.fromkeys(CLASSES, 1) | {"heron": 1}, seed=3)
    assert [visit.verdict.nearest for visit in classify(tmp_path / "bundle", unseen)][:3] == CLASSES
    assert "GROOD" in wildsign("evaluate", tmp_path / "bundle", unseen).stdout
    refusal = wildsign("teach", tmp_path / "bundle", unseen, "--out", tmp_path / "taught", fails=True).stderr
    assert "part of your own ONNX model" in refusal
    engine, log = rtx.build(bundle.model.encoder.path("fp16"), tmp_path)
    assert engine, log


def test_a_wrong_class_order_is_an_error_that_names_it(trained, few, tmp_path):
    with pytest.raises(WildsignError, match="3 outputs but 2 classes"):
        export_model(*trained, tmp_path / "mine.onnx", classes=CLASSES[:2], size=SIZE)
    export_model(*trained, tmp_path / "mine.onnx", classes=[*CLASSES[1:], CLASSES[0]], size=SIZE)
    result = wildsign("calibrate", few, "--model", tmp_path / "mine.onnx", "--out", tmp_path / "bundle", fails=True)
    assert "class order and the preprocessing" in result.stderr
    assert not (tmp_path / "bundle").exists()


def test_photos_that_are_already_crops_need_no_detector(tmp_path):
    random = np.random.default_rng(0)
    for number in range(27):
        image, animal = draw_background(random).crop((0, 150, 330, 480)), draw_animal(name := CLASSES[number % 3], 1.2)
        image.paste(animal, random.integers(-10, 30, 2).tolist(), animal)
        (folder := tmp_path / ("later" if number >= 24 else f"crops/{name}")).mkdir(parents=True, exist_ok=True)
        image.save(folder / f"{number}.jpg")
    make_bundle(read_labelled(tmp_path / "crops"), tmp_path / "bundle", CNN, "None")
    assert not list((tmp_path / "bundle").glob("detector*"))
    assert [(one.verdict.nearest, one.nobody) for one in classify(tmp_path / "bundle", tmp_path / "later")] == [
        (name, False) for name in CLASSES
    ]


def test_a_head_that_reads_the_whole_frame_is_shown_whole_frames(tmp_path):
    """It goes by the colour of a corner, which no crop of the animal holds."""
    listing = draw_photos(tmp_path, dict.fromkeys(CLASSES, 3))
    for burst in read_labelled(listing):
        for photo in burst:
            image = Image.open(photo.path)
            image.paste(["red", "lime", "blue"][CLASSES.index(photo.label)], (0, 0, 640, 45))
            image.save(photo.path)

    class Corner(nn.Module):
        def forward(self, pixels):
            return pixels[:, :, 1, :].mean(-1)

    export_model(Corner(), nn.Identity(), tmp_path / "mine.onnx", classes=CLASSES, size=SIZE)
    flags = "--model", tmp_path / "mine.onnx", "--out", tmp_path / "bundle", "--false-unknown-rate", 0.2
    assert "does better on whole frames" in wildsign("calibrate", listing, *flags).stdout
    assert not load_bundle(tmp_path / "bundle").model.settings.crops


def test_an_open_clip_encoder_exports_once_for_two_callers_and_passes_the_self_check(tmp_path, caplog):
    """A tiny one with seeded weights, in the layout that BioCLIP has on the hub."""
    torch.manual_seed(0)
    vision, text = (
        {"image_size": 64, "layers": 2, "width": 64, "patch_size": 16},
        {"layers": 1, "width": 64, "heads": 1},
    )
    config = {"embed_dim": 32, "vision_cfg": vision, "text_cfg": {**text, "vocab_size": 9, "context_length": 4}}
    safetensors.torch.save_model(open_clip.CLIP(**config), tmp_path / "open_clip_model.safetensors")
    (tmp_path / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    with caplog.at_level(logging.INFO, "calibration"), ThreadPoolExecutor(2) as callers:
        model, _ = callers.map(prepare_model, [f"open_clip:local-dir:{tmp_path}"] * 2, ["none"] * 2)
    assert caplog.text.count("Exporting") == 1
    assert (model.size, model.width, open_backend(model.encoder, "cpu")[1]) == (64, 32, [])
    engine, log = rtx.build(model.encoder.path("fp16"), tmp_path)
    assert engine, log
