"""A stand-in for TensorRT that runs the graph on ONNX Runtime. It tests our calls and fallbacks, nothing else.

Each public name here is checked against NVIDIA's real bindings, so code that runs on this uses only real names.
STANDIN_VERSION sets the version, and STANDIN_FAULTS lists what goes wrong.
"""

import enum
import os
import signal
import time
from pathlib import Path

import numpy as np
import onnxruntime
from pycuda import driver

__version__ = os.environ.get("STANDIN_VERSION", "11.4.1")
_FAULTS = os.environ.get("STANDIN_FAULTS", "").split()
_TEN = __version__.startswith("10.")

NetworkDefinitionCreationFlag = enum.IntEnum("NetworkDefinitionCreationFlag", {"STRONGLY_TYPED": 1 if _TEN else 0})
BuilderFlag = enum.IntEnum("BuilderFlag", ["FP16", "DEBUG"] if _TEN else ["DEBUG"])
MemoryPoolType = enum.IntEnum("MemoryPoolType", ["WORKSPACE"])
TensorIOMode = enum.IntEnum("TensorIOMode", ["INPUT", "OUTPUT"])
DataType = enum.IntEnum("DataType", ["FLOAT", "HALF", "UINT8", "INT32"])
_TYPES = {"tensor(float)": "f4", "tensor(float16)": "f2", "tensor(uint8)": "u1", "tensor(int32)": "i4"}


class Logger:
    WARNING = 2

    def __init__(self, severity):
        pass


class ITensor:
    def __init__(self, given):
        self.name, self.shape = given.name, [length if isinstance(length, int) else -1 for length in given.shape]


class IOptimizationProfile:
    def set_shape(self, name, least, usual, most):
        self._patches = least[0], most[0]


class INetworkDefinition:
    def __init__(self, flags):
        self._strong = bool(flags & 1 << NetworkDefinitionCreationFlag.STRONGLY_TYPED)

    @property
    def num_inputs(self):
        return len(self._inputs)

    def get_input(self, index):
        return self._inputs[index]


class ITimingCache:
    def serialize(self):
        return b"timings"


class IBuilderConfig:
    _workspace, _weak_fp16, _patches = None, False, (0, 0)

    def add_optimization_profile(self, profile):
        self._patches = profile._patches
        return 0

    def set_memory_pool_limit(self, pool, size):
        self._workspace = size

    def set_flag(self, flag):
        self._weak_fp16 = True

    def create_timing_cache(self, content):
        return ITimingCache()

    def set_timing_cache(self, cache, ignore_mismatch):
        return "timings" not in _FAULTS


class OnnxParser:
    num_errors = 1

    def __init__(self, network, logger):
        self._network = network

    def parse_from_file(self, path):
        self._network._graph = Path(path)
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        self._network._inputs = [*map(ITensor, onnxruntime.InferenceSession(path, options).get_inputs())]
        return not ("strong-fp16" in _FAULTS and self._network._graph.stem.endswith("fp16"))

    def get_error(self, index):
        return "a layer's precision cannot be set"


class Builder:
    def __init__(self, logger):
        pass

    def create_network(self, flags):
        return INetworkDefinition(flags)

    def create_optimization_profile(self):
        return IOptimizationProfile()

    def create_builder_config(self):
        return IBuilderConfig()

    def build_serialized_network(self, network, config):
        assert config._workspace and network._strong != config._weak_fp16
        if "memory" in _FAULTS:
            os.kill(os.getpid(), signal.SIGKILL)
        if "greedy" in _FAULTS:  # for a real limit on memory
            np.ones(1 << 30, np.uint8)
        if "slow" in _FAULTS:
            time.sleep(100)
        if "build" in _FAULTS:
            print("[TRT] [E] no tactic fits", flush=True)
        least, most = config._patches
        return None if "build" in _FAULTS else f"{__version__} {least} {most} {network._graph}".encode()


class IExecutionContext:
    def __init__(self, engine):
        self._engine, self._addresses = engine, {}
        self._patches = -1

    def set_input_shape(self, name, shape):
        (self._patches,) = shape
        return self._engine._least <= self._patches <= self._engine._most

    def get_tensor_shape(self, name):
        return [self._patches if length < 0 else length for length in self._engine.get_tensor_shape(name)]

    def set_tensor_address(self, name, address):
        self._addresses[name] = address
        return "bind" not in _FAULTS

    def execute_async_v3(self, stream_handle):
        return driver._enqueue(stream_handle, self._run) or "execute" not in _FAULTS

    def _run(self):
        session, memory = self._engine._session, {name: driver._MEMORY[at] for name, at in self._addresses.items()}
        feed = {
            given.name: np.ndarray(self.get_tensor_shape(given.name), _TYPES[given.type], memory[given.name])
            for given in session.get_inputs()
        }
        if "context" in _FAULTS and "context" in feed:
            feed["context"] = np.zeros_like(feed["context"])
        names = [output.name for output in session.get_outputs()]
        for name, values in zip(names, session.run(names, feed), strict=True):
            if f"{self._engine._precision}-nan" in _FAULTS:
                values = np.full_like(values, np.nan)
            if f"dark-{name}" in _FAULTS and feed["image"].mean() < 60:  # the self-check has no dark picture
                values = np.roll(values, 1, -1)
            memory[name][: values.nbytes] = values.view(np.uint8).ravel()

    def __del__(self):
        driver._require_context()


class ICudaEngine:
    def __init__(self, graph, least, most):
        self._path, self._least, self._most = graph, least, most
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._precision, self._session = Path(graph).stem[-4:], onnxruntime.InferenceSession(graph, options)
        self._tensors = {one.name: one for one in (*self._session.get_inputs(), *self._session.get_outputs())}

    @property
    def num_io_tensors(self):
        return len(self._tensors)

    def get_tensor_name(self, index):
        return list(self._tensors)[index]

    def get_tensor_shape(self, name):
        return ITensor(self._tensors[name]).shape

    def get_tensor_mode(self, name):
        return TensorIOMode.INPUT if name in [one.name for one in self._session.get_inputs()] else TensorIOMode.OUTPUT

    def get_tensor_dtype(self, name):
        return dict(zip(_TYPES, DataType, strict=True))[self._tensors[name].type]

    def create_execution_context(self):
        return IExecutionContext(self)


class Runtime:
    def __init__(self, logger):
        driver._require_context()

    def deserialize_cuda_engine(self, plan):
        version, least, most, graph = plan.decode().split(" ", 3)
        return ICudaEngine(graph, int(least), int(most)) if version == __version__ else None
