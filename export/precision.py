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

# These square their input, and FP16 ends at 256 squared. DINOv2-B feeds them values near 500.
FP32_OPERATORS = ["LayerNormalization", "InstanceNormalization", "Pow", "ReduceMean", "ReduceL2", "Sqrt"]
# Most of DINOv2-B's layers are under 0.06. Two are at 0.25 and 0.95, and rounding those ruins every feature.
MAX_ROUNDING_ERROR = 0.1


def write_fp16(source: Path, target: Path, fp32_operators: list[str] = FP32_OPERATORS) -> None:
    """TensorRT 11 takes precision from the graph's types alone, so the casts are written into it."""
    model = onnx.load(source)
    head_inputs = {"features", "weights", "bias"}
    head = [node.name for node in model.graph.node if head_inputs & {*node.input}]
    mixed = OnnxModel(
        convert_float_to_float16(
            model, keep_io_types=True, op_block_list=DEFAULT_OP_BLOCK_LIST + fp32_operators, node_block_list=head
        )
    )
    mixed.remove_cascaded_cast_nodes()
    mixed.topological_sort(is_deterministic=True)
    onnx.save(mixed.model, target)


def write_int8(source: Path, target: Path, samples: Pixels) -> None:
    logging.disable(logging.WARNING)  # the quantiser lectures through the root logger
    try:
        quantize_dynamic(
            source,
            target,
            op_types_to_quantize=["MatMul"],
            nodes_to_exclude=_layers_with_outliers(source, samples),
            weight_type=QuantType.QInt8,
            per_channel=True,
            reduce_range=True,  # else sums saturate on processors without VNNI
        )
    finally:
        logging.disable(logging.NOTSET)


def _layers_with_outliers(source: Path, samples: Pixels) -> list[str]:
    """The layers in whose input a few huge values leave 8 bits too coarse for the rest."""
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

    outliers = set()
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
