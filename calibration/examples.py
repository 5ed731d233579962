"""Labelled visits as features. A capped sample of them is the bundle's teaching set."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from wildsign.appearance import Appearance, Looks
from wildsign.model import Features

TEACHING_VISITS = 200  # kept for each label


@dataclass(frozen=True, eq=False, slots=True)
class Example:
    label: str
    seen: Appearance
    site: str = ""
    weight: float = 1.0  # how many visits it stands for, once the rest were dropped from a teaching set
    backdrop: Features | None = None  # an example of `empty` that nobody had to label
    whole: Appearance | None = None  # the best frame uncropped, as a single photo would be seen
    colour: Features | None = None  # what the best look's features lose when it is shown in grey


def capped(examples: Sequence[Example], limit: int = TEACHING_VISITS) -> list[Example]:
    by_label = defaultdict(list)
    for example in examples:
        by_label[example.label].append(example)
    kept = []
    for group in by_label.values():
        if len(group) <= limit:
            kept += group
            continue
        weights = np.array([example.weight for example in group])
        shuffled = np.random.default_rng(0).permutation(len(group))
        chosen = sorted(shuffled, key=lambda index: group[index].colour is None)[:limit]  # few have a colour
        scale = weights.sum() / weights[chosen].sum()
        kept += [replace(group[index], weight=group[index].weight * scale) for index in sorted(chosen)]
    return kept


def pack(examples: Sequence[Example]) -> bytes:
    """Safetensors with FP16 arrays named `<index>.<part>`, and the rest as JSON in `records`."""
    arrays: dict[str, NDArray[np.float16]] = {}
    records = []
    for index, example in enumerate(examples):
        seen, looks, whole = example.seen, example.seen.looks, example.whole
        parts = {
            "features": seen.features,
            "logits": seen.logits,
            "looks": looks.features if looks else None,
            "look_weights": looks.weights if looks else None,
            "look_logits": looks.logits if looks else None,
            "backdrop": example.backdrop,
            "colour": example.colour,
            "whole_features": whole.features if whole else None,
            "whole_logits": whole.logits if whole else None,
        }
        arrays |= {f"{index}.{name}": part.astype(np.float16) for name, part in parts.items() if part is not None}
        records.append([example.label, example.site, example.weight, seen.change, seen.cropped])
    return safetensors.numpy.save({**arrays, "records": np.frombuffer(json.dumps(records).encode(), np.uint8)})


def unpack(content: bytes) -> list[Example]:
    arrays = safetensors.numpy.load(content)
    records = json.loads(arrays.pop("records").tobytes())
    parts: list[dict[str, Features]] = [{} for _ in records]
    for key, array in arrays.items():
        index, name = key.split(".")
        parts[int(index)][name] = array.astype(np.float32)
    return [
        Example(
            label,
            Appearance(part["features"], part.get("logits"), change, cropped, _looks_in(part)),
            site,
            weight,
            part.get("backdrop"),
            Appearance(part["whole_features"], part.get("whole_logits")) if "whole_features" in part else None,
            part.get("colour"),
        )
        for (label, site, weight, change, cropped), part in zip(records, parts, strict=True)
    ]


def _looks_in(part: dict[str, Features]) -> Looks | None:
    return Looks(part["looks"], part["look_weights"], part.get("look_logits")) if "looks" in part else None
