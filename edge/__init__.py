"""The unit: sources of episodes, the vision pipeline, delivery and health."""

import importlib
from typing import Any

__all__ = ["classify"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `wildsign --help` does not wait for OpenCV.
    if name == "classify":
        return importlib.import_module("edge.classifying").classify
    raise AttributeError(name)
