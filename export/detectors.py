"""The default detector, OWL-ViT, as a graph from a uint8 image to boxes and their animal, person and vehicle scores."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from export.graph import Normalise, write_checked
from wildsign.errors import WildsignError, first_line
from wildsign.images import Pixels

SIZE = 512  # as good as its native 768 on camera traps, for under half the work
QUERIES = {
    "animal": ("animal", "mammal", "bird", "deer", "rodent", "fox", "wild cat", "pig", "cow", "dog", "bear", "monkey"),
    "person": ("person",),
    "vehicle": ("car", "truck", "van", "motorcycle"),
    "scenery": ("tree", "rock", "plant", "branch", "leaf", "grass", "log", "ground", "shadow"),
}
# An animal's or a person's logit loses this share of what the box's scenery logit has above its usual value.
SCENERY_SHARE, USUAL_SCENERY = 0.5, -5.0


class _OwlVit(nn.Module):
    """The image tower alone: the queries are embedded once, and the position embeddings resampled once."""

    def __init__(self, model: Any, processor: Any) -> None:
        super().__init__()
        self.model, self.tower = model, model.owlvit.vision_model
        self.normalise = Normalise(processor.image_processor.image_mean, processor.image_processor.image_std)
        config = model.config.vision_config
        side = SIZE // config.patch_size
        tokens = torch.zeros(1, side * side + 1, config.hidden_size)
        self.positions = self.tower.embeddings.interpolate_pos_encoding(tokens, SIZE, SIZE)
        self.box_bias = model.compute_box_bias(side, side)
        texts = [f"a photo of a {name}" for names in QUERIES.values() for name in names]
        words = processor.tokenizer(texts, padding="max_length", max_length=16, return_tensors="pt")
        self.queries = nn.functional.normalize(
            model.owlvit.text_projection(model.owlvit.text_model(**words).pooler_output)
        )

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        tower, head = self.tower, self.model.class_head
        patches = tower.embeddings.patch_embedding(self.normalise(image)).flatten(2).transpose(1, 2)
        tokens = torch.cat([tower.embeddings.class_embedding.view(1, 1, -1), patches], 1) + self.positions
        tokens = tower.pre_layernorm(tokens)
        for layer in tower.encoder.layers:
            tokens = layer(tokens, None)
        tokens = tower.post_layernorm(tokens)
        tokens = self.model.layer_norm(tokens[:, 1:] * tokens[:, :1])

        embedded = head.dense0(tokens)
        cosines = embedded @ self.queries.T / embedded.norm(dim=-1, keepdim=True)
        logits = (cosines + head.logit_shift(tokens)) * (head.elu(head.logit_scale(tokens)) + 1)
        groups = logits.split([len(names) for names in QUERIES.values()], -1)
        animal, person, vehicle, scenery = (group.amax(-1) for group in groups)
        doubt = SCENERY_SHARE * (scenery - USUAL_SCENERY).relu()
        boxes = self.model.box_head(tokens) + self.box_bias
        return boxes.sigmoid(), torch.stack([animal - doubt, person - doubt, vehicle], -1).sigmoid()


def export_owlvit(name: str, path: Path, samples: Pixels) -> None:
    import transformers

    hub: Any = transformers
    hub.logging.disable_progress_bar()
    try:
        if hub.AutoConfig.from_pretrained(name).model_type != "owlvit":
            raise ValueError("it is not an OWL-ViT")
        # TensorRT 10 miscomputes attention traced from the fused call.
        model = hub.OwlViTForObjectDetection.from_pretrained(name, attn_implementation="eager")
        processor = hub.OwlViTProcessor.from_pretrained(name)
    except Exception as error:  # the hub's client has errors of its own
        raise WildsignError(
            f"The detector {name} cannot be loaded ({first_line(error)}): check its name and the network."
        ) from None
    with torch.no_grad():
        graph = _OwlVit(model.eval().requires_grad_(False), processor).eval()
    write_checked(graph, path, samples, ["boxes", "scores"])
