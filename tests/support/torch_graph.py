"""Our ONNX graphs in PyTorch, each operator in the type that the graph gives it. CPU runtimes quietly widen FP16."""

import numpy as np
import onnx
import torch
from torch.nn import functional


def _matmul(left, right):
    """On a CPU too it is summed in FP32 and then rounded, as by a tensor core."""
    return left @ right if left.is_cuda else (left.float() @ right.float()).to(left.dtype)


def _layer_norm(values, scale, shift, axis, epsilon):
    centred = values - values.mean(axis, keepdim=True)
    return centred / ((centred * centred).mean(axis, keepdim=True) + epsilon).sqrt() * scale + shift


def _slice(values, starts, ends, axes, steps=None):
    index = [slice(None)] * values.ndim
    for place, axis in enumerate(axes.tolist()):
        index[axis] = slice(int(starts[place]), int(ends[place]), 1 if steps is None else int(steps[place]))
    return values[tuple(index)]


def _conv(values, weights, bias, strides, **_):
    return functional.conv2d(values, weights, bias, strides)


_OPERATORS = {
    "Add": torch.add,
    "Cast": lambda values, to: values.to(getattr(torch, onnx.helper.tensor_dtype_to_np_dtype(to).name)),
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "ConstantOfShape": lambda shape, value: value.expand(shape.tolist()),
    "Conv": _conv,
    "Div": torch.div,
    "Elu": functional.elu,
    "Equal": torch.eq,
    "Erf": torch.erf,
    "Expand": lambda values, shape: values.expand(torch.broadcast_shapes(values.shape, shape.tolist())),
    "Flatten": lambda values, axis: values.flatten(axis),
    "Gather": lambda values, index, axis=0: values[(slice(None),) * (axis % values.ndim) + (index,)],
    "LayerNormalization": _layer_norm,
    "MatMul": _matmul,
    "Mul": torch.mul,
    "Range": lambda start, end, step: torch.arange(int(start), int(end), int(step), device=start.device),
    "ReduceL2": lambda values, axes, keepdims: (values * values).sum(axes, bool(keepdims)).sqrt(),
    "ReduceMax": lambda values, axes, keepdims: values.amax(axes, bool(keepdims)),
    "Relu": torch.relu,
    "Reshape": lambda values, shape, allowzero=0: values.reshape(shape.tolist()),
    "ScatterElements": lambda values, index, updates, axis: values.scatter(axis, index, updates),
    "Shape": lambda values: torch.tensor(values.shape, device=values.device),
    "Sigmoid": torch.sigmoid,
    "Slice": _slice,
    "Softmax": lambda values, axis: values.softmax(axis),
    "Split": lambda values, sizes, axis: values.split(sizes.tolist(), axis),
    "Squeeze": lambda values, axes: values.squeeze(axes.tolist()),
    "Sub": torch.sub,
    "Transpose": lambda values, perm: values.permute(perm),
    "Unsqueeze": lambda values, axes: values.unsqueeze(int(axes)),
    "Where": torch.where,
}


class TorchGraph:
    def __init__(self, model, device="cpu"):
        def loaded(value):
            is_tensor = isinstance(value, onnx.TensorProto)
            return torch.from_numpy(np.array(onnx.numpy_helper.to_array(value))).to(device) if is_tensor else value

        self._constants = {tensor.name: loaded(tensor) for tensor in model.graph.initializer}
        self._outputs, self._steps = [output.name for output in model.graph.output], []
        for node in model.graph.node:
            settings = {one.name: loaded(onnx.helper.get_attribute_value(one)) for one in node.attribute}
            if node.op_type == "Constant":
                self._constants[node.output[0]] = settings["value"]
            else:
                self._steps.append((_OPERATORS[node.op_type], [*node.input], [*node.output], settings))

    def __call__(self, inputs):
        values = self._constants | {name: torch.as_tensor(given) for name, given in inputs.items()}
        for operator, given, made, settings in self._steps:
            results = operator(*(values[name] for name in given), **settings)
            values.update(zip(made, results if isinstance(results, tuple) else [results], strict=True))
        return {name: values[name] for name in self._outputs}
