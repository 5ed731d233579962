"""TensorRT through pycuda."""

import importlib
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from edge.backends.base import Arrays, Backend, BackendError, self_check
from export.builder import EngineError, import_tensorrt, require
from export.engines import Engine, precisions
from wildsign.model import Graph

Result = TypeVar("Result")
_BOARD_NAME = Path("/proc/device-tree/model")


class Gpu:
    """One thread owns the primary CUDA context, and everything that touches the GPU runs on it."""

    def __init__(self) -> None:
        try:
            self.cuda: Any = importlib.import_module("pycuda.driver")
        except ImportError as error:
            raise EngineError(f"pycuda cannot be imported ({error}): pip install '.[jetson]'.") from None
        self._thread = ThreadPoolExecutor(1, "gpu")
        self.name = self.call(self._enter)

    def _enter(self) -> str:
        self.cuda.init()
        device = self.cuda.Device(0)
        self._context = device.retain_primary_context()
        self._context.push()
        # Every Orin's GPU has one name, though the boards differ in cores and memory.
        board = _BOARD_NAME.read_text().strip("\0") if _BOARD_NAME.exists() else device.name()
        return "{} sm{}{}".format(board, *device.compute_capability())

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        try:
            return self._thread.submit(function, *arguments).result()
        except self.cuda.Error as error:
            raise EngineError(f"CUDA failed ({error}): check the driver, and this user's access to the GPU.") from None

    def close(self) -> None:
        self.call(self._context.pop)  # a context left pushed aborts the process at exit
        self._thread.shutdown()


class Execution:
    """A loaded engine with its own stream, and pinned and device buffers that are allocated once."""

    def __init__(self, trt: Any, cuda: Any, plan: bytes) -> None:
        self._cuda = cuda
        try:
            self._load(trt, cuda, plan)
        except BaseException:
            self.free()  # here, or the traceback would free it on a thread that has no context
            raise

    def _load(self, trt: Any, cuda: Any, plan: bytes) -> None:
        self._logger = trt.Logger(trt.Logger.WARNING)
        self._runtime = trt.Runtime(self._logger)
        self._engine = require(self._runtime.deserialize_cuda_engine(plan), "load the engine")
        self._context = require(self._engine.create_execution_context(), "create an execution context")
        self._stream = cuda.Stream()
        self._done = cuda.Event(cuda.event_flags.BLOCKING_SYNC)  # waiting on the stream itself would spin a core
        self.inputs: dict[str, tuple[int, ...]] = {}
        self._uploaded: Arrays = {}
        self._host: dict[str, Any] = {}
        self._device: dict[str, Any] = {}
        kinds = trt.DataType
        types = {kinds.UINT8: np.uint8, kinds.INT32: np.int32, kinds.FLOAT: np.float32, kinds.HALF: np.float16}
        names = [self._engine.get_tensor_name(index) for index in range(self._engine.num_io_tensors)]
        if "patches" in names:  # buffers are sized for all of them
            self._set_patches(self._engine.get_tensor_shape("context")[-2])
        for name in names:
            shape = tuple(self._context.get_tensor_shape(name))
            if self._engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT:
                self.inputs[name] = shape
            self._host[name] = cuda.pagelocked_empty(math.prod(shape), types[self._engine.get_tensor_dtype(name)])
            self._device[name] = cuda.mem_alloc(self._host[name].nbytes)
            require(self._context.set_tensor_address(name, int(self._device[name])), f"bind {name}")

    def run(self, inputs: Arrays) -> Arrays:
        if "patches" in inputs:
            self._set_patches(len(inputs["patches"]))
        for name, values in inputs.items():
            if values is not self._uploaded.get(name):  # a head or a context stays on the device until it is replaced
                pinned = self._pinned(name)
                pinned[...] = values
                self._cuda.memcpy_htod_async(self._device[name], pinned, self._stream)
        self._uploaded = inputs
        require(self._context.execute_async_v3(self._stream.handle), "run the engine")
        outputs = {name: self._pinned(name) for name in self._host if name not in self.inputs}
        for name, pinned in outputs.items():
            self._cuda.memcpy_dtoh_async(pinned, self._device[name], self._stream)
        self._done.record(self._stream)
        self._done.synchronize()
        return {name: pinned.copy() for name, pinned in outputs.items()}

    def _set_patches(self, count: int) -> None:
        require(self._context.set_input_shape("patches", (count,)), f"take {count} patches")

    def _pinned(self, name: str) -> Any:
        """As much of its buffer as this pass uses."""
        shape = tuple(self._context.get_tensor_shape(name))
        return self._host[name][: math.prod(shape)].reshape(shape)

    def free(self) -> None:
        """In this order, and before the CUDA context is popped."""
        for name in ("_context", "_engine", "_runtime", "_host", "_device", "_done", "_stream"):
            vars(self).pop(name, None)


class GpuBackend:
    workers = 4  # they decode and crop while the GPU's thread runs the engine

    def __init__(self, gpu: Gpu, trt: Any, plan: bytes, precision: str) -> None:
        self.name = f"tensorrt {precision}"
        self._gpu = gpu
        self._execution = gpu.call(Execution, trt, gpu.cuda, plan)
        self.inputs = self._execution.inputs

    def run(self, inputs: Arrays) -> Arrays:
        return self._gpu.call(self._execution.run, inputs)

    def unload(self) -> None:
        self._gpu.call(self._execution.free)

    def close(self) -> None:
        self.unload()
        self._gpu.close()


def open_gpu(graph: Graph, faults: list[str]) -> Backend:
    """Load this board's engine, or build it. Each precision that fails gives way to the next."""
    trt, gpu = import_tensorrt(), Gpu()
    try:
        for precision in precisions(trt):
            engine = Engine(graph, precision, f"{trt.__version__} {gpu.name}")
            if failure := engine.failure():
                faults.append(failure)
                continue
            try:
                return _stored_or_built(gpu, trt, engine, faults)
            except (EngineError, BackendError) as error:
                faults.append(str(error))
                # One that was built and then would not load may only have found the GPU busy.
                if isinstance(error, BackendError) or not engine.path.exists():
                    with suppress(OSError):
                        engine.rejection.write_text(str(error))
                        engine.path.unlink()
        raise EngineError(f"No engine works on this board. {faults[-1]}")
    except BaseException:
        gpu.close()
        raise


def _stored_or_built(gpu: Gpu, trt: Any, engine: Engine, faults: list[str]) -> Backend:
    def checked(plan: bytes) -> Backend:
        backend = GpuBackend(gpu, trt, plan, engine.precision)
        try:
            self_check(backend, engine.graph, engine.precision)
        except BaseException:
            backend.unload()
            raise
        return backend

    if plan := engine.stored():
        with suppress(EngineError, BackendError):
            return checked(plan)
    stale = engine.stale_siblings()
    if stale or engine.path.exists():
        faults.append(f"The engine was {'from another TensorRT or board' if stale else 'damaged'}, and was rebuilt.")
    for path in stale:
        path.unlink()
    return checked(engine.build())
