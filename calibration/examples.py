"""Labelled visits as features. A capped sample of them is the bundle's teaching set."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from wildsign.appearance import Appearance, Crops
from wildsign.labels import NOT_SPECIES
from wildsign.model import Features

TEACHING_VISITS = 200  # kept for each label

Source = Literal["person", "model", "check"]  # of a label; a check is a person's, of a visit drawn at random


@dataclass(frozen=True, eq=False, slots=True)
class Example:
    label: str
    seen: Appearance
    site: str = ""
    weight: float = 1.0  # how many visits it stands for, once the rest were dropped from a teaching set
    colour: Features | None = None  # what the best crop's features lose when it is shown in grey
    source: Source = "person"


def capped(examples: Sequence[Example], limit: int = TEACHING_VISITS) -> list[Example]:
    by_label = defaultdict(list)
    for example in examples:
        by_label[example.label].append(example)
    kept = []
    for label, group in by_label.items():
        if len(group) <= limit or label in NOT_SPECIES:  # of those, only the latest become lookalikes
            kept += group[-limit:]
            continue
        weights = np.array([example.weight for example in group])
        shuffled = np.random.default_rng(0).permutation(len(group))
        chosen = sorted(shuffled, key=lambda index: _dispensable(group[index]))[:limit]
        scale = weights.sum() / weights[chosen].sum()
        kept += [replace(group[index], weight=group[index].weight * scale) for index in sorted(chosen)]
    return kept


def _dispensable(example: Example) -> tuple[bool, bool]:
    return example.source == "model", example.source != "check" and example.colour is None  # few have a colour


def pack(examples: Sequence[Example]) -> bytes:
    """Safetensors with FP16 arrays named `<index>.<part>`, and the rest as JSON in `records`."""
    arrays: dict[str, NDArray[np.float16]] = {}
    for index, example in enumerate(examples):
        seen, crops = example.seen, example.seen.crops
        parts = {"features": seen.features, "logits": seen.logits, "colour": example.colour}
        parts["clarity"] = np.array([seen.clarity], np.float32) if seen.clarity else None
        parts["by_model"] = np.ones(1, np.float32) if example.source == "model" else None
        if crops:
            parts |= {"crops": crops.features, "crop_logits": crops.logits}
            parts["passages"] = None if crops.passages is None else crops.passages.astype(np.float32)
            parts |= {"weights": crops.weights, "cut_off": crops.cut_off.astype(np.float32)}
        arrays |= {f"{index}.{name}": part.astype(np.float16) for name, part in parts.items() if part is not None}
    records = json.dumps([[one.label, one.site, one.weight, one.seen.infrared] for one in examples])
    return safetensors.numpy.save({**arrays, "records": np.frombuffer(records.encode(), np.uint8)})


def unpack(content: bytes) -> list[Example]:
    examples = []
    for (label, site, weight, infrared), part in records_in(content):
        crops = None
        if "crops" in part:
            cut_off, passages = part["cut_off"] > 0, part["passages"].astype(int) if "passages" in part else None
            crops = Crops(part["crops"], part["weights"], cut_off, part.get("crop_logits"), infrared, passages)
        clarity = round(float(part["clarity"][0]), 2) if "clarity" in part else None
        seen = Appearance(part["features"], part.get("logits"), crops, clarity, infrared)
        examples.append(
            Example(label, seen, site, weight, part.get("colour"), "model" if "by_model" in part else "person")
        )
    return examples


def records_in(content: bytes) -> list[tuple[list[Any], dict[str, Features]]]:
    arrays = safetensors.numpy.load(content)
    records = json.loads(arrays.pop("records").tobytes())
    parts: list[dict[str, Features]] = [{} for _ in records]
    for key, array in arrays.items():
        index, name = key.split(".")
        parts[int(index)][name] = array.astype(np.float32)
    return list(zip(records, parts, strict=True))
