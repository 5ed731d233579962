"""SigLIP 2, which names animals without examples: its image tower as a graph, and its text tower's embeddings."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from export.graph import Normalise, write_checked
from wildsign.errors import WildsignError, first_line
from wildsign.images import Pixels
from wildsign.model import Features

NAMER = "google/siglip2-base-patch16-224"
SIZE = 224
PROMPTS = (
    "a camera trap photo of a {}.",
    "a photo of a {}.",
    "an infrared night photo of a {}.",
    "a blurry photo of a {} in the wild.",
)


class _ImageTower(nn.Module):
    def __init__(self, tower: nn.Module) -> None:
        super().__init__()
        self.tower, self.normalise = tower, Normalise([0.5] * 3, [0.5] * 3)

    def forward(self, image: Tensor) -> tuple[Tensor]:
        return (self.tower(pixel_values=self.normalise(image)).pooler_output,)


def export_namer(path: Path, samples: Pixels) -> None:
    write_checked(
        _ImageTower(_load("SiglipVisionModel", attn_implementation="eager")).eval(), path, samples, ["features"]
    )


def embed_names(names: Sequence[str]) -> Features:
    tower, tokenizer = _load("SiglipTextModel").eval(), _load("AutoTokenizer")
    rows = []
    for name in names:
        texts = [prompt.format(name) for prompt in PROMPTS]
        # It was trained on texts of this one length, and reads the last token.
        words = tokenizer(texts, padding="max_length", truncation=True, max_length=64, return_tensors="pt")
        with torch.no_grad():
            rows.append(nn.functional.normalize(tower(**words).pooler_output).mean(0))
    return nn.functional.normalize(torch.stack(rows)).numpy()


def _load(part: str, **options: str) -> Any:
    import transformers

    hub: Any = transformers
    hub.logging.disable_progress_bar()
    hub.logging.set_verbosity_error()  # it would list the other tower's weights as unused
    try:
        return getattr(hub, part).from_pretrained(NAMER, **options)
    except Exception as error:  # the hub's client has errors of its own
        raise WildsignError(f"{NAMER} cannot be loaded ({first_line(error)}): check the network.") from None
