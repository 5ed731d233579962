"""Reduced-precision copies of the FP32 graph: mixed FP16 for TensorRT, INT8 for the CPU."""

import logging
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.transformers.float16 import DEFAULT_OP_BLOCK_LIST, convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

from wildsign.images import Pixels
from wildsign.model import graph_files

# These square their input, and FP16 ends at 256 squared. DINOv2-B feeds them values near 500.
FP32_OPERATORS = ["LayerNormalization", "InstanceNormalization", "Pow", "ReduceMean", "ReduceL2", "Sqrt"]
# Most of DINOv2-B's layers are under 0.06. One is at 0.95, and rounding it ruins every feature.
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
    logging.disable(logging.WARNING)  # the quantiser lectures through the root logger
    try:
        quantize_dynamic(
            source,
            target,
            op_types_to_quantize=["MatMul"],
            nodes_to_exclude=_delicate_layers(source, samples),
            weight_type=QuantType.QInt8,
            per_channel=True,
            reduce_range=True,  # else sums saturate on processors without VNNI
        )
    finally:
        logging.disable(logging.NOTSET)


def _delicate_layers(source: Path, samples: Pixels) -> list[str]:
    """Small layers, and those in whose input a few huge values leave 8 bits too coarse for the rest."""
    model = onnx.load(source)
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    layers = [node for node in model.graph.node if node.op_type == "MatMul" and node.input[1] in weights]
    if not layers:
        return []
    names = sorted({layer.input[0] for layer in layers})
    present = {output.name for output in model.graph.output}
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names if name not in present)
    session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    last_layer = {given.name: np.zeros(given.shape, np.float32) for given in session.get_inputs()[1:]}

    outliers = {layer.name for layer in layers if np.prod(weights[layer.input[1]].dims) < LEAST_QUANTISED}
    for sample in samples:
        inputs = dict(zip(names, session.run(names, {"image": sample[None], **last_layer}), strict=True))
        for layer in layers:
            values = inputs[layer.input[0]]
            step = np.ptp(values) / 255 + 1e-12
            tokens = values.reshape(-1, values.shape[-1])[::8]
            matrix = numpy_helper.to_array(weights[layer.input[1]])
            error = np.linalg.norm((np.round(tokens / step) * step - tokens) @ matrix, axis=1)
            if np.median(error / (np.linalg.norm(tokens @ matrix, axis=1) + 1e-12)) > MAX_ROUNDING_ERROR:
                outliers.add(layer.name)
    return sorted(outliers)
