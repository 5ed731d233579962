"""Detector, encoder and head to ONNX, and ONNX to TensorRT engines."""

import importlib
from typing import Any

__all__ = ["export_model"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, because a unit builds engines but has no PyTorch.
    if name == "export_model":
        return importlib.import_module("export.graph").export_model
    raise AttributeError(name)
