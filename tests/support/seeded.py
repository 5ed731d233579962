"""A bundle of the real architectures with seeded weights, for a GPU that has no network. It proves plumbing only.

python -m tests.support.seeded OUT [LAYERS]
"""

import os
import sys
import tempfile
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import timm
import torch
import transformers
from torch.nn import functional

from export import detectors
from export.graph import IMAGENET_MEAN, IMAGENET_STD
from wildsign.cli import main
from wildsign.demo import scenes

LESSONS = 1500


def owlvit(layers):
    small = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 1}
    width = 64 * layers  # 12 layers give B/32
    vision = {"hidden_size": width, "intermediate_size": 4 * width, "image_size": detectors.SIZE}
    vision |= {"num_hidden_layers": layers, "num_attention_heads": layers}
    config = transformers.OwlViTConfig(text_config=small, vision_config=vision, projection_dim=64)
    model = transformers.OwlViTForObjectDetection(config)
    for module in model.modules():
        if isinstance(module, torch.nn.Linear):
            module.reset_parameters()
    words = torch.randint(1, 1000, (sum(map(len, detectors.QUERIES.values())), 16))
    processor = SimpleNamespace(
        image_processor=SimpleNamespace(image_mean=IMAGENET_MEAN, image_std=IMAGENET_STD),
        tokenizer=lambda *_, **__: {"input_ids": words},
    )
    teach_drawn_animals(model, processor)
    return model, processor


def teach_drawn_animals(model, processor):
    """Each patch that an animal mostly covers learns to give its box."""
    device, random = "cuda" if torch.cuda.is_available() else "cpu", np.random.default_rng(0)
    with torch.no_grad(), torch.device(device):
        words = processor.tokenizer()["input_ids"].to(device)
        on_device = SimpleNamespace(**{**vars(processor), "tokenizer": lambda *_, **__: {"input_ids": words}})
        graph = detectors._OwlVit(model.to(device), on_device)
        patches, context = torch.arange(graph.side**2), torch.zeros(graph.context_shape)
    backgrounds = [scenes.draw_background(random) for _ in range(20)]
    optimiser = torch.optim.AdamW(graph.parameters(), 0.1 / model.config.vision_config.hidden_size)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, optimiser.defaults["lr"], LESSONS)
    for lesson in range(LESSONS):
        scene = backgrounds[lesson % len(backgrounds)].copy()
        animal = scenes.draw_animal(random.choice([*scenes.ANIMALS]), random.uniform(0.5, 1.3))
        layer = scene.convert("RGBA").point(lambda _: 0)
        layer.paste(animal, random.integers((-60, 20), (540, 260)).tolist())
        scene.paste(layer, mask=layer)
        image = np.asarray(scene.resize((detectors.SIZE,) * 2)) * random.uniform(0.6, 1.1)
        start, end = np.reshape(layer.getbbox(), (2, 2)) / scene.size
        with torch.device(device):
            covered = torch.tensor(np.asarray(layer.getchannel("A").resize((graph.side,) * 2)).ravel() > 100)
            boxes, scores, _ = graph(torch.tensor(image[None]), patches, context)
            loss = 5 * functional.binary_cross_entropy(scores[0], functional.pad(covered[:, None].float(), (0, 2)))
            loss += (boxes[0, covered] - torch.tensor([*(start + end) / 2, *(end - start)])).abs().sum() / 20
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(graph.parameters(), 1)
        optimiser.step()
        schedule.step()
    patch_weights = model.owlvit.vision_model.embeddings.patch_embedding.weight
    patch_weights.data = graph.projection.data.T.reshape(patch_weights.shape)
    model.cpu()


if __name__ == "__main__":
    out, layers = sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 2
    torch.manual_seed(0)
    model, processor = owlvit(layers)
    seeded = partial(timm.create_model, depth=layers, embed_dim=64 * layers, num_heads=layers, init_values=0.3)
    with (
        tempfile.TemporaryDirectory() as scratch,
        mock.patch.dict(os.environ, WILDSIGN_CACHE=scratch),
        mock.patch("timm.create_model", lambda name, pretrained, **options: seeded(name, **options)),
        mock.patch("transformers.AutoConfig.from_pretrained", return_value=model.config),
        mock.patch("transformers.OwlViTForObjectDetection.from_pretrained", return_value=model),
        mock.patch("transformers.OwlViTProcessor.from_pretrained", return_value=processor),
    ):
        photos = scenes.draw_photos(Path(scratch, "photos"), {"fox": 8, "deer": 8, "badger": 8})
        sys.argv = ["wildsign", "calibrate", str(photos), "--out", out]
        main()
