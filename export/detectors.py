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
    """The image tower alone: the queries are embedded once, and the position embeddings resampled once.

    It computes only the given `patches`. They attend to the others through `context`, which is the `memory` (each
    layer's keys and values) of an earlier pass over a whole frame. So a frame costs only as much as has changed in it.
    """

    def __init__(self, model: Any, processor: Any) -> None:
        super().__init__()
        self.model, self.tower = model, model.owlvit.vision_model
        self.normalise = Normalise(processor.image_processor.image_mean, processor.image_processor.image_std)
        config = model.config.vision_config
        self.patch, self.heads = config.patch_size, config.num_attention_heads
        self.side, self.depth = SIZE // self.patch, config.hidden_size // self.heads
        self.context_shape = config.num_hidden_layers, 2, self.heads, self.side**2, self.depth
        embeddings = self.tower.embeddings
        tokens = torch.zeros(1, self.side**2 + 1, config.hidden_size)
        positions = embeddings.interpolate_pos_encoding(tokens, SIZE, SIZE)
        self.class_token, self.positions = embeddings.class_embedding + positions[:, :1], positions[:, 1:].clone()
        self.projection = nn.Parameter(embeddings.patch_embedding.weight.flatten(1).T.contiguous())
        self.box_bias = model.compute_box_bias(self.side, self.side)
        texts = [f"a photo of a {name}" for names in QUERIES.values() for name in names]
        words = processor.tokenizer(texts, padding="max_length", max_length=16, return_tensors="pt")
        self.queries = nn.functional.normalize(
            model.owlvit.text_projection(model.owlvit.text_model(**words).pooler_output)
        )

    def forward(self, image: Tensor, patches: Tensor, context: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        patches, count = patches.long(), self.side**2
        # Where each token's key lies, once the class token's and the patches' are appended to the context's.
        rows = torch.arange(count + 1).scatter(0, patches, torch.arange(patches.shape[0]) + count + 1)
        tokens, memory = self._embedded(image, patches), []
        for index, layer in enumerate(self.tower.encoder.layers):
            attended, fresh = self._attention(layer.self_attn, layer.layer_norm1(tokens), context[index], rows)
            tokens = tokens + attended
            tokens = tokens + layer.mlp(layer.layer_norm2(tokens))
            memory.append(fresh[:, :, 1:].half())
        return *self._detections(self.tower.post_layernorm(tokens), patches), torch.stack(memory)

    def _embedded(self, image: Tensor, patches: Tensor) -> Tensor:
        grid = self.normalise(image).reshape(3, self.side, self.patch, self.side, self.patch).permute(1, 3, 0, 2, 4)
        tokens = grid.reshape(1, self.side**2, -1)[:, patches] @ self.projection + self.positions[:, patches]
        embedded: Tensor = self.tower.pre_layernorm(torch.cat([self.class_token, tokens], 1))
        return embedded

    def _attention(self, attention: Any, tokens: Tensor, context: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Written out, since TensorRT 10 miscomputes attention that is traced from the fused call."""
        queries, *pair = (
            project(tokens).reshape(-1, self.heads, self.depth).transpose(0, 1)
            for project in (attention.q_proj, attention.k_proj, attention.v_proj)
        )
        keys, values = (torch.cat([context[index].float(), new], 1)[:, rows] for index, new in enumerate(pair))
        weights = (queries * self.depth**-0.5 @ keys.transpose(1, 2)).softmax(-1)
        joined = (weights @ values).transpose(0, 1).reshape(1, -1, self.heads * self.depth)
        return attention.out_proj(joined), torch.stack(pair)

    def _detections(self, tokens: Tensor, patches: Tensor) -> tuple[Tensor, Tensor]:
        head, tokens = self.model.class_head, self.model.layer_norm(tokens[:, 1:] * tokens[:, :1])
        embedded = head.dense0(tokens)
        cosines = embedded @ self.queries.T / embedded.norm(dim=-1, keepdim=True)
        logits = (cosines + head.logit_shift(tokens)) * (head.elu(head.logit_scale(tokens)) + 1)
        groups = logits.split([len(names) for names in QUERIES.values()], -1)
        animal, person, vehicle, scenery = (group.amax(-1) for group in groups)
        doubt = SCENERY_SHARE * (scenery - USUAL_SCENERY).relu()
        boxes = self.model.box_head(tokens) + self.box_bias[patches]
        return boxes.sigmoid(), torch.stack([animal - doubt, person - doubt, vehicle], -1).sigmoid()


def export_owlvit(name: str, path: Path, samples: Pixels) -> None:
    import transformers

    hub: Any = transformers
    hub.logging.disable_progress_bar()
    try:
        if hub.AutoConfig.from_pretrained(name).model_type != "owlvit":
            raise ValueError("it is not an OWL-ViT")
        model = hub.OwlViTForObjectDetection.from_pretrained(name)
        processor = hub.OwlViTProcessor.from_pretrained(name)
    except Exception as error:  # the hub's client has errors of its own
        raise WildsignError(
            f"The detector {name} cannot be loaded ({first_line(error)}): check its name and the network."
        ) from None
    with torch.no_grad():
        graph = _OwlVit(model.eval().requires_grad_(False), processor).eval()
    context = torch.randn(graph.context_shape, generator=torch.Generator().manual_seed(0)).half()
    inputs = {"patches": torch.arange(0, graph.side**2, 3, dtype=torch.int32), "context": context}
    varying = {"patches": 0, "boxes": 1, "scores": 1, "memory": 3}
    write_checked(graph, path, samples, ["boxes", "scores", "memory"], inputs, varying=varying)
