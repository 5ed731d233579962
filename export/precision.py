"""The files of a graph: FP32, mixed FP16 for TensorRT, and INT8 for the CPU."""

from pathlib import Path

import onnx
from onnxruntime.transformers.float16 import DEFAULT_OP_BLOCK_LIST, convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

from export.int8 import write_int8
from wildsign.images import Pixels
from wildsign.model import graph_files

# These square their input, and FP16 ends at 256 squared. DINOv2-B feeds them values near 500.
FP32_OPERATORS = ["LayerNormalization", "InstanceNormalization", "Pow", "ReduceMean", "ReduceL2", "Sqrt"]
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
