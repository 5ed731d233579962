"""The stand-in for TensorRT, on real pycuda: PyTorch runs the graph on the GPU, with our addresses and our stream."""

import types

import numpy as np
import onnx
import torch

from tests.support.standin import tensorrt as standin
from tests.support.standin.tensorrt import *  # noqa: F403
from tests.support.torch_graph import TorchGraph

__version__ = standin.__version__


class _Context(standin.IExecutionContext):
    def __init__(self, engine):
        super().__init__(engine)
        self._graph = TorchGraph(onnx.load(engine._path), "cuda")

    def execute_async_v3(self, stream_handle):
        with torch.cuda.stream(torch.cuda.ExternalStream(stream_handle)):
            inputs = {given.name: self._bound(given.name) for given in self._engine._session.get_inputs()}
            outputs = self._graph(inputs)
            torch.cuda._sleep(2_000_000)  # cycles: whoever reads without waiting gets the last pass's outputs
            for name, values in outputs.items():
                self._bound(name).copy_(values)
        return True

    def _bound(self, name):
        kind = np.dtype(standin._TYPES[self._engine._tensors[name].type]).str
        memory = {"shape": tuple(self.get_tensor_shape(name)), "typestr": kind, "data": (self._addresses[name], False)}
        return torch.as_tensor(types.SimpleNamespace(__cuda_array_interface__={**memory, "version": 2}), device="cuda")


standin.IExecutionContext = _Context
standin.driver._require_context = standin.driver.Context.get_device  # it fails on a thread that has none
