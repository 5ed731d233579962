"""An INT8 copy of a graph, for the CPU. A layer's input has a few huge channels, which would take all of its 8 bits."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper
from onnx.helper import make_node
from onnxruntime.quantization import QuantType, quantize_dynamic
from scipy.linalg import hadamard

from wildsign.images import Pixels, without_colour
from wildsign.model import Features, blank_inputs

LEAST_QUANTISED = 100_000  # weights in a layer; smaller ones are heads, where rounding saves nothing and costs most
MIXED_CHANNELS = 32  # mixing more at once takes longer, and rounds no better
LEAVES = 3000


def write_int8(source: Path, target: Path, samples: Pixels) -> None:
    model = onnx.load(source)
    layers = _layers_to_round(model.graph)
    for name, tokens in _values_of(model, list(layers), np.concatenate([samples, _clutter(*samples.shape[1:3])])):
        _even_out(model.graph, layers[name], tokens)
    rounded = [layer.name for readers in layers.values() for layer in readers]
    logging.disable(logging.WARNING)  # the quantiser lectures through the root logger
    try:
        quantize_dynamic(
            model,
            target,
            op_types_to_quantize=["MatMul"],
            nodes_to_quantize=rounded or ["no layer"],  # an empty list would mean all
            weight_type=QuantType.QInt8,
            per_channel=True,
            reduce_range=True,  # else sums saturate on processors without VNNI
        )
    finally:
        logging.disable(logging.NOTSET)


def _layers_to_round(graph: onnx.GraphProto) -> dict[str, list[onnx.NodeProto]]:
    """By the name of their input. Not one that reads pixels, where a faint animal is a small part of each value."""
    uses = Counter(name for node in graph.node for name in node.input)
    large = {one.name for one in graph.initializer if math.prod(one.dims) >= LEAST_QUANTISED and uses[one.name] == 1}
    layers, reads_pixels = defaultdict(list), True
    for node in graph.node:
        reads_pixels &= node.op_type not in ("Conv", "LayerNormalization")
        if node.op_type == "MatMul" and node.input[1] in large and not reads_pixels:
            layers[node.input[0]].append(node)
    return layers


def _even_out(graph: onnx.GraphProto, layers: list[onnx.NodeProto], tokens: Features) -> None:
    """Shrink the huge channels of these layers' input (SmoothQuant), and mix each with its neighbours (QuaRot).

    The weights undo both, so only the rounding changes.
    """
    name, tensors = layers[0].input[0], {tensor.name: tensor for tensor in graph.initializer}
    matrices = [numpy_helper.to_array(tensors[layer.input[1]]) for layer in layers]
    sizes = abs(tokens).max(0), abs(np.hstack(matrices)).max(1)
    peaks, heaviest = (np.maximum(size, np.median(size) + 1e-12) for size in sizes)
    scale = np.sqrt(peaks / heaviest)
    rotation = _rotation(math.gcd(len(scale), MIXED_CHANNELS))

    constants = {"balance": 1 / scale, "groups": np.array([-1, len(rotation)], np.int64), "rotation": rotation}
    graph.initializer.extend(numpy_helper.from_array(values, f"{name}/{part}") for part, values in constants.items())
    steps = [
        make_node("Shape", [name], [f"{name}/shape"]),
        make_node("Mul", [name, f"{name}/balance"], [f"{name}/balanced"]),
        make_node("Reshape", [f"{name}/balanced", f"{name}/groups"], [f"{name}/grouped"]),
        make_node("MatMul", [f"{name}/grouped", f"{name}/rotation"], [f"{name}/mixed"], f"{name}/mix"),
        make_node("Reshape", [f"{name}/mixed", f"{name}/shape"], [f"{name}/even"]),
    ]
    first = [node.output for node in graph.node].index(layers[0].output)
    for index, step in enumerate(steps, first):
        graph.node.insert(index, step)
    for layer, matrix in zip(layers, matrices, strict=True):
        grouped = (matrix * scale[:, None]).reshape(-1, len(rotation), matrix.shape[1])
        undoing = (rotation.T @ grouped).reshape(matrix.shape)
        tensors[layer.input[1]].CopyFrom(numpy_helper.from_array(undoing, layer.input[1]))
        layer.input[0] = steps[-1].output[0]


def _rotation(size: int) -> Features:
    """It spreads each channel evenly. Without the signs, channels that are alike would pile up in one."""
    signs = np.random.default_rng(0).choice([-1, 1], (size, 1))
    return np.asarray(signs * hadamard(size) / math.sqrt(size), np.float32)


def _clutter(height: int, width: int) -> Pixels:
    """Leaves of all sizes, in colour and in grey. Some channels grow huge only on such texture, which drawings lack."""
    random, sides = np.random.default_rng(0), np.array([2 * width, 2 * height])
    canvas = np.zeros((*sides[::-1], 3), np.uint8)
    for _ in range(LEAVES):
        length = sides.max() / 56 / math.sqrt(random.uniform(1e-3, 1))  # as in nature, each scale covers as much
        axes, colour = (int(length), int(length * random.uniform(0.15, 0.75))), random.normal(115, 50)
        centre, angle = random.integers(sides).tolist(), random.uniform(0, 180)
        cv2.ellipse(canvas, centre, axes, angle, 0, 360, random.normal(colour, 20, 3).tolist(), cv2.FILLED)
    picture = np.asarray(cv2.resize(canvas, (width, height), interpolation=cv2.INTER_AREA), np.uint8)
    return np.stack([picture, without_colour(picture)])


def _values_of(model: onnx.ModelProto, names: list[str], samples: Pixels) -> Iterator[tuple[str, Features]]:
    """Each of these tensors, with a row for each token of the samples."""
    if not names:
        return
    outputs, present = model.graph.output, [output.name for output in model.graph.output]
    outputs.extend(onnx.ValueInfoProto(name=name) for name in names if name not in present)
    session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    del outputs[len(present) :]
    blank = blank_inputs({given.name: given.shape for given in session.get_inputs()})
    passes = [session.run(names, {"image": sample[None], **blank}) for sample in samples]
    for name, *values in zip(names, *passes, strict=True):
        yield name, np.vstack([one.reshape(-1, one.shape[-1]) for one in values])
