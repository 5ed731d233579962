"""Reduced-precision copies of the FP32 graph: mixed FP16 for TensorRT, INT8 for the CPU."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.transformers.float16 import DEFAULT_OP_BLOCK_LIST, convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

from wildsign.images import Pixels
from wildsign.model import Features, blank_inputs, graph_files

# These square their input, and FP16 ends at 256 squared. DINOv2-B feeds them values near 500.
FP32_OPERATORS = ["LayerNormalization", "InstanceNormalization", "Pow", "ReduceMean", "ReduceL2", "Sqrt"]
# One of DINOv2-B's layers is far above this, and rounding it ruins every feature.
MAX_ROUNDING_ERROR = 0.1
LEAST_QUANTISED = 100_000  # weights in a layer; smaller ones are heads, where rounding saves nothing and costs most
SHARED_BYTES = 100_000  # smaller tensors stay inside each graph, in its own precision


def write_precisions(source: Path, folder: Path, role: str, samples: Pixels) -> None:
    """Write all of a graph's files. The FP32 graph widens the FP16 one's weights, so that they are stored once."""
    fp32, fp16, int8, weights = (folder / name for name in graph_files(role))
    write_int8(source, int8, samples)
    mixed, exact = to_fp16(onnx.load(source)), onnx.load(source)
    weights.touch()
    onnx.save(mixed, fp16, save_as_external_data=True, location=weights.name, size_threshold=SHARED_BYTES)
    shared = {
        tensor.name: tensor
        for tensor in mixed.graph.initializer
        if tensor.external_data and tensor.data_type == onnx.TensorProto.FLOAT16
    }
    for tensor in exact.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT and (name := tensor.name) in shared:
            tensor.CopyFrom(shared[name])
            tensor.name = f"{name}/fp16"
            exact.graph.node.insert(0, onnx.helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT))
    onnx.save(exact, fp32)


def to_fp16(model: onnx.ModelProto, fp32_operators: list[str] = FP32_OPERATORS) -> onnx.ModelProto:
    """TensorRT 11 takes precision from the graph's types alone, so the casts are written into it."""
    head_inputs = {"features", "weights", "bias"}
    head = [node.name for node in model.graph.node if head_inputs & {*node.input}]
    mixed = OnnxModel(
        convert_float_to_float16(
            model, keep_io_types=True, op_block_list=DEFAULT_OP_BLOCK_LIST + fp32_operators, node_block_list=head
        )
    )
    mixed.remove_cascaded_cast_nodes()
    mixed.topological_sort(is_deterministic=True)
    converted: onnx.ModelProto = mixed.model
    return converted


def write_int8(source: Path, target: Path, samples: Pixels) -> None:
    model = onnx.load(source)
    exact = _balance_layers(model, samples)
    logging.disable(logging.WARNING)  # the quantiser lectures through the root logger
    try:
        quantize_dynamic(
            model,
            target,
            op_types_to_quantize=["MatMul"],
            nodes_to_exclude=exact,
            weight_type=QuantType.QInt8,
            per_channel=True,
            reduce_range=True,  # else sums saturate on processors without VNNI
        )
    finally:
        logging.disable(logging.NOTSET)


def _balance_layers(model: onnx.ModelProto, samples: Pixels) -> list[str]:
    """Shrink each input's few huge channels and enlarge their weights, or they would take all 8 bits (SmoothQuant).

    Returns the layers to leave unrounded: small ones, and those that rounding would still ruin.
    """
    nodes, weights = model.graph.node, {tensor.name: tensor for tensor in model.graph.initializer}
    uses, exact, by_input = Counter(name for node in nodes for name in node.input), [], defaultdict(list)
    for node in nodes:
        if node.op_type == "MatMul" and node.input[1] in weights:
            if np.prod(weights[node.input[1]].dims) < LEAST_QUANTISED or uses[node.input[1]] > 1:
                exact.append(node.name)
            else:
                by_input[node.input[0]].append(node)

    for name, tokens in _values_of(model, list(by_input), samples):
        layers = by_input[name]
        matrices = [numpy_helper.to_array(weights[layer.input[1]]) for layer in layers]
        sizes = abs(tokens).max(0), abs(np.hstack(matrices)).max(1)
        peaks, heaviest = (np.maximum(size, np.median(size) + 1e-12) for size in sizes)
        scale = np.sqrt(peaks / heaviest)
        matrices = [matrix * scale[:, None] for matrix in matrices]
        if _rounding_error(tokens / scale, np.hstack(matrices)) > MAX_ROUNDING_ERROR:
            exact += [layer.name for layer in layers]
            continue
        model.graph.initializer.append(numpy_helper.from_array(1 / scale, f"{name}/balance"))
        balance = onnx.helper.make_node("Mul", [name, f"{name}/balance"], [f"{name}/balanced"])
        nodes.insert([node.output for node in nodes].index(layers[0].output), balance)
        for layer, matrix in zip(layers, matrices, strict=True):
            layer.input[0] = balance.output[0]
            weights[layer.input[1]].CopyFrom(numpy_helper.from_array(matrix, layer.input[1]))
    return exact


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


def _rounding_error(tokens: Features, matrix: Features) -> float:
    """For a usual token, as a share of its result."""

    def rounded(values: Features, step: Features | np.float32) -> Features:
        return np.round(values / (step + 1e-12)) * step

    some = tokens[::16]
    exact, got = some @ matrix, rounded(some, np.ptp(tokens) / 255) @ rounded(matrix, abs(matrix).max(0) / 64)
    return float(np.median(np.linalg.norm(got - exact, axis=1) / (np.linalg.norm(exact, axis=1) + 1e-12)))
