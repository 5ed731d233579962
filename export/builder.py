"""Build one TensorRT engine. It runs as a process of its own, so that running out of memory kills only it.

python -m export.builder MODEL.onnx ENGINE TIMING_CACHE [--weak-fp16]
"""

import importlib
import sys
from pathlib import Path
from typing import Any

from wildsign.errors import WildsignError
from wildsign.storage import sealed, unsealed, write_atomically

OLDEST_TENSORRT = (10, 3)
WORKSPACE_BYTES = 1 << 30  # the default is all memory, which a Jetson shares with everything else


class EngineError(WildsignError):
    pass


def import_tensorrt() -> Any:
    try:
        trt = importlib.import_module("tensorrt")
    except ImportError as error:
        raise EngineError(
            f"TensorRT cannot be imported ({error}): on a Jetson, install nvidia-jetpack and use the system's Python."
        ) from None
    version = tuple(int(part) for part in trt.__version__.split(".")[:2])
    if version < OLDEST_TENSORRT:
        jetpack = "JetPack 6.0" if version >= (8, 6) else "JetPack 5 or older"
        raise EngineError(f"TensorRT {trt.__version__} ({jetpack}) is too old: install JetPack 6.1 or later.")
    return trt


def build_engine(trt: Any, onnx: Path, engine: Path, timing_cache: Path, weak_fp16: bool = False) -> None:
    """Precision follows the graph's types. With `weak_fp16`, TensorRT 10 chooses it for each layer instead."""
    logger = trt.Logger(trt.Logger.WARNING)
    try:
        builder = trt.Builder(logger)
    except TypeError:
        raise EngineError("TensorRT cannot start a builder: check that this user may open the GPU.") from None
    flags = 0 if weak_fp16 else 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
    network = require(builder.create_network(flags), "create a network")
    parser = trt.OnnxParser(network, logger)
    if not parser.parse_from_file(str(onnx)):
        problems = "; ".join(str(parser.get_error(index)) for index in range(parser.num_errors))
        raise EngineError(f"TensorRT cannot read {onnx}: {problems}")

    config = require(builder.create_builder_config(), "create a configuration")
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, WORKSPACE_BYTES)
    if weak_fp16:
        config.set_flag(trt.BuilderFlag.FP16)
    shapes = {given.name: given.shape for given in map(network.get_input, range(network.num_inputs))}
    if "context" in shapes:  # the detector computes any number of its patches
        profile, whole = builder.create_optimization_profile(), (shapes["context"][-2],)
        profile.set_shape("patches", (1,), whole, whole)
        require(config.add_optimization_profile(profile) >= 0, "set the number of patches")
    timings = None
    for stored in (read_sealed(timing_cache) or b"", b""):  # a cache from another device is refused
        timings = config.create_timing_cache(stored)
        if timings is not None and config.set_timing_cache(timings, False):
            break
        timings = None

    _write_sealed(engine, bytes(require(builder.build_serialized_network(network, config), "build the engine")))
    if timings is not None and (serialised := timings.serialize()) is not None:
        _write_sealed(timing_cache, bytes(serialised))


def require(result: Any, action: str) -> Any:
    """TensorRT reports failure by returning None or False."""
    if result is None or result is False:
        raise EngineError(f"TensorRT could not {action}.")
    return result


def _write_sealed(path: Path, content: bytes) -> None:
    # TensorRT trusts what it loads, so a flipped bit must be caught before it does.
    write_atomically(path, sealed(content))


def read_sealed(path: Path) -> bytes | None:
    """The content, or None if the file is missing or damaged."""
    try:
        return unsealed(path.read_bytes())
    except OSError:
        return None


if __name__ == "__main__":
    try:
        onnx_file, engine_file, timing_file = map(Path, sys.argv[1:4])
        build_engine(import_tensorrt(), onnx_file, engine_file, timing_file, "--weak-fp16" in sys.argv)
    except EngineError as failure:
        sys.exit(str(failure))
