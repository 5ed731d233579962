"""Trace PyTorch modules into ONNX graphs. An encoder's goes from a uint8 image to features and logits."""

import copy
import json
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
import onnx
import onnxruntime
import torch
from torch import Tensor, nn

from wildsign.errors import WildsignError
from wildsign.images import Pixels
from wildsign.model import CLASSES_KEY, HEAD_CAPACITY, similarity
from wildsign.storage import staged

OPSET = 17  # the first with LayerNormalization, which TensorRT then keeps from overflowing
PYTORCH_PARITY = 0.9999  # cosine between the graph's outputs and PyTorch's
OUTPUTS = ["features", "logits"]
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Normalise(nn.Module):
    """From a uint8 image, as cameras give it, to what a network takes."""

    def __init__(self, mean: Sequence[float], std: Sequence[float], bgr: bool = False) -> None:
        super().__init__()
        self.bgr = bgr
        self.offset = 255 * torch.tensor(mean, dtype=torch.float32).view(1, 3, 1, 1)
        self.scale = 1 / (255 * torch.tensor(std, dtype=torch.float32).view(1, 3, 1, 1))

    def forward(self, image: Tensor) -> Tensor:
        pixels = image.float().permute(0, 3, 1, 2)  # TensorRT accepts uint8 only straight into a Cast
        if self.bgr:
            pixels = pixels[:, [2, 1, 0]]
        return (pixels - self.offset) * self.scale


class _Graph(nn.Module):
    """Without a `head`, the last layer is an input, so that a new species needs no new engine."""

    def __init__(self, encoder: nn.Module, head: nn.Module | None, normalise: Normalise) -> None:
        super().__init__()
        self.encoder, self.head, self.normalise = encoder, head, normalise

    def forward(self, image: Tensor, *last_layer: Tensor) -> tuple[Tensor, Tensor]:
        encoded = self.encoder(self.normalise(image))
        features = encoded.flatten(1)
        if self.head is not None:
            return features, self.head(encoded)
        weights, bias = last_layer
        return features, features @ weights + bias


def export_model(
    encoder: nn.Module,
    head: nn.Module,
    path: str | Path,
    *,
    classes: Sequence[str],
    size: int = 224,
    mean: Sequence[float] = IMAGENET_MEAN,
    std: Sequence[float] = IMAGENET_STD,
    bgr: bool = False,
) -> None:
    """Write your trained encoder and head as the file that `wildsign calibrate --model` takes.

    `classes` names the head's outputs in order. The encoder is given a `size` x `size` image as
    `(pixels / 255 - mean) / std`, in RGB unless `bgr` is set. Your modules are not changed.
    """
    graph = _Graph(*copy.deepcopy((encoder, head)), Normalise(mean, std, bgr)).cpu().float().eval()
    probes = np.random.default_rng(0).integers(0, 256, (2, size, size, 3), np.uint8)
    with torch.no_grad():
        outputs = graph(torch.from_numpy(probes[:1]))[1].shape[-1]
    if outputs != len(classes):
        raise WildsignError(f"The head has {outputs} outputs but {len(classes)} classes are named: list each once.")
    write_checked(graph, Path(path), probes, OUTPUTS, metadata={CLASSES_KEY: json.dumps(list(classes))})


def export_encoder(
    encoder: nn.Module, path: Path, mean: Sequence[float], std: Sequence[float], samples: Pixels
) -> None:
    graph = _Graph(encoder, None, Normalise(mean, std)).eval()
    with torch.no_grad():
        width = encoder(torch.zeros(1, 3, *samples.shape[1:3])).numel()
    seeded = torch.Generator().manual_seed(0)
    last_layer = {
        "weights": torch.randn(width, HEAD_CAPACITY, generator=seeded),
        "bias": torch.randn(HEAD_CAPACITY, generator=seeded),
    }
    write_checked(graph, path, samples, OUTPUTS, last_layer)


def trace(
    module: nn.Module,
    inputs: dict[str, Tensor],
    outputs: list[str],
    file: Path | BinaryIO,
    opset: int = OPSET,
    varying: dict[str, int] | None = None,
) -> None:
    """`varying` gives the axis of each input and output whose length is the number of patches."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the tracer's, about shapes that are meant to be static
        torch.onnx.export(
            module,
            tuple(inputs.values()),
            file,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=outputs,
            opset_version=opset,
            dynamic_axes={name: {axis: "patches"} for name, axis in (varying or {}).items()},
            dynamo=False,
        )


def write_checked(
    graph: nn.Module,
    path: Path,
    samples: Pixels,
    outputs: list[str],
    other_inputs: dict[str, Tensor] | None = None,
    metadata: dict[str, str] | None = None,
    varying: dict[str, int] | None = None,
) -> None:
    """Write the graph only if it gives what PyTorch gives for the samples."""
    feeds = [{"image": torch.tensor(sample[None]), **(other_inputs or {})} for sample in samples]
    with torch.no_grad():
        expected = [graph(*feed.values()) for feed in feeds]
    for module in graph.modules():
        if hasattr(module, "fused_attn"):
            vars(module)["fused_attn"] = False  # TensorRT 10 miscomputes attention traced from the fused call

    with staged(path) as scratch:
        trace(graph, feeds[0], outputs, scratch, varying=varying)
        model = onnx.load(scratch, "protobuf")
        for output, example in zip(model.graph.output, expected[0], strict=True):
            axis = (varying or {}).get(output.name)
            shape = ["patches" if index == axis else length for index, length in enumerate(example.shape)]
            output.CopyFrom(onnx.helper.make_tensor_value_info(output.name, output.type.tensor_type.elem_type, shape))
        onnx.helper.set_model_props(model, metadata or {})
        onnx.save(model, scratch, "protobuf")

        session = onnxruntime.InferenceSession(scratch, providers=["CPUExecutionProvider"])
        for feed, wanted in zip(feeds, expected, strict=True):
            results = session.run(None, {name: tensor.numpy() for name, tensor in feed.items()})
            for got, tensor in zip(results, wanted, strict=True):
                if not similarity(got.ravel().astype(np.float32), tensor.float().numpy().ravel()) >= PYTORCH_PARITY:
                    raise WildsignError("The exported model disagrees with PyTorch: try another.")
