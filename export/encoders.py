"""Pretrained encoders by name: any in timm, or `open_clip:NAME`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import timm
from torch import Tensor, nn

from export.graph import export_encoder
from wildsign.errors import WildsignError, first_line
from wildsign.images import Pixels

OPEN_CLIP_PREFIX = "open_clip:"
PREFERRED_SIZE = 224  # DINOv2's native 518 costs five times as much


def export_named(name: str, path: Path, samples_at: Callable[[int, int], Pixels]) -> None:
    """Download the encoder and write its graph, checked on the pictures that `samples_at` gives."""
    try:
        encoder, config = _from_open_clip(name) if name.startswith(OPEN_CLIP_PREFIX) else _from_timm(name)
    except Exception as error:  # each hub client has errors of its own
        raise WildsignError(
            f"The encoder {name} cannot be loaded ({first_line(error)}): check its name and the network."
        ) from None
    export_encoder(encoder.eval(), path, config["mean"], config["std"], samples_at(config["size"], config["size"]))


def _from_timm(name: str) -> tuple[nn.Module, dict[str, Any]]:
    known = timm.get_pretrained_cfg(name, allow_unregistered=True)
    # Fixing the size here resamples position embeddings once, so that the graph holds no Resize.
    resized = {"img_size": PREFERRED_SIZE} if known and known.fixed_input_size and "dino" in name else {}
    encoder = timm.create_model(name, pretrained=True, num_classes=0, **resized)
    config = timm.data.resolve_model_data_config(encoder)
    if _reads_only_the_class_token(encoder):
        encoder.blocks[-1] = _ClassTokenBlock(encoder.blocks[-1])
    return encoder, {**config, "size": resized.get("img_size", config["input_size"][-1])}


def _from_open_clip(name: str) -> tuple[nn.Module, dict[str, Any]]:
    import open_clip

    model, _ = open_clip.create_model_from_pretrained(name.removeprefix(OPEN_CLIP_PREFIX))
    config = open_clip.get_model_preprocess_cfg(model)
    size = config["size"]
    return model.visual, {**config, "size": size if isinstance(size, int) else size[0]}


def _reads_only_the_class_token(encoder: Any) -> bool:
    vit = timm.models.vision_transformer
    return (
        type(encoder) is vit.VisionTransformer
        and encoder.global_pool == "token"
        and type(encoder.blocks[-1]) is vit.Block
    )


class _ClassTokenBlock(nn.Module):
    """A ViT's last block without the MLP's work on patch tokens, which nothing reads. It saves 5%."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        self.block = block

    def forward(self, tokens: Tensor) -> Tensor:
        block = self.block
        token = (tokens + block.ls1(block.attn(block.norm1(tokens))))[:, :1]
        result: Tensor = token + block.ls2(block.mlp(block.norm2(token)))
        return result
