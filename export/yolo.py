"""A user's MegaDetector or other YOLO export, wrapped so that it takes and gives what the default detector does."""

import ast
import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
import torch
from onnx.compose import add_prefix, merge_models
from onnxruntime.tools.onnx_model_utils import make_input_shape_fixed
from torch import Tensor, nn

from export.graph import OPSET, Normalise, trace
from wildsign.errors import WildsignError, first_line
from wildsign.images import Pixels
from wildsign.labels import label_key
from wildsign.pipeline import KINDS, Kind

USUAL_SIDE = 640  # for an export that takes any size
_VEHICLES = {"vehicle", "bicycle", "car", "motorcycle", "bus", "truck"}
_COCO: dict[int, Kind] = {
    0: "person",
    **dict.fromkeys((1, 2, 3, 5, 7), "vehicle"),
    **dict.fromkeys(range(14, 24), "animal"),
}

Decoder = Callable[[Tensor], tuple[Tensor, Tensor]]  # to centred boxes as shares, and a score for each class


def export_yolo(source: Path, path: Path, samples_at: Callable[[int, int], Pixels]) -> tuple[Kind, ...]:
    """Write the wrapped graph, and return the kinds of subject that it can find."""
    try:
        model = onnx.load(source)
        (given,) = onnxruntime.InferenceSession(model.SerializeToString()).get_inputs()
        height, width = (side if isinstance(side, int) else USUAL_SIDE for side in given.shape[2:])
        make_input_shape_fixed(model.graph, given.name, [1, 3, height, width])
        image = torch.tensor(samples_at(height, width)[:1])
        pixels = Normalise((0, 0, 0), (1, 1, 1))(image).numpy()
        rows = torch.tensor(onnxruntime.InferenceSession(model.SerializeToString()).run(None, {given.name: pixels})[0])
        names: Any = next((ast.literal_eval(one.value) for one in model.metadata_props if one.key == "names"), {})
        names = list(names.values() if isinstance(names, dict) else names)
        decode, white = _layout(rows, height, width, len(names) or len(KINDS))
    except Exception as error:  # ONNX's and its runtime's errors share no base class
        raise WildsignError(
            f"{source} is not a YOLO detector that Wildsign can read ({first_line(error)}): "
            "export it to ONNX in FP32, for one image at a time and without NMS."
        ) from None

    kinds = _kinds(names, decode(rows)[1].shape[-1], source)
    wrap = _Wrapping(model)
    before = wrap.traced(Normalise((0, 0, 0), (1 / white,) * 3), image, "image", ["pixels"])
    after = wrap.traced(_Scores(decode, kinds), rows, "rows", ["boxes", "scores"])
    own = add_prefix(model, "yolo/")
    merged = merge_models(before, own, [("pixels", f"yolo/{given.name}")])
    merged = merge_models(merged, after, [(own.graph.output[0].name, "rows")], outputs=["boxes", "scores"])
    del merged.opset_import[:]  # each merge repeats them
    merged.opset_import.extend(model.opset_import)
    onnx.save(merged, path)
    return tuple(kind for kind in KINDS if kind in kinds)


def _layout(rows: Tensor, height: int, width: int, classes: int) -> tuple[Decoder, float]:
    """How to read this family's output, and the number that it takes for white."""
    if rows.ndim != 3 or not rows.numel():
        raise ValueError(f"its output has the shape {tuple(rows.shape)}")
    _, count, columns = rows.shape
    sides = torch.tensor([width, height, width, height])
    in_pixels = bool(rows[..., :4].max() > min(height, width) / 4)

    def with_objectness(rows: Tensor) -> tuple[Tensor, Tensor]:
        return rows[..., :4] / sides, rows[..., 4:5] * rows[..., 5:]

    def ranked(rows: Tensor) -> tuple[Tensor, Tensor]:
        boxes, start, end = rows[..., :4], rows[..., :2], rows[..., 2:4]
        if in_pixels:
            boxes = torch.cat([(start + end) / 2, end - start], -1) / sides
        return boxes, rows[..., 4:5] * ((rows[..., 5:] - torch.arange(classes)).abs() < 0.5)

    if count < columns:  # YOLOv8, 9 and 11, as in MegaDetector 6: a column for each box
        return lambda rows: (rows.transpose(1, 2)[..., :4] / sides, rows.transpose(1, 2)[..., 4:]), 1
    for strides in ((8, 16, 32), (8, 16, 32, 64)):
        cells = torch.tensor(
            [(x, y, step) for step in strides for y in range(height // step) for x in range(width // step)]
        )
        if count == 3 * len(cells):  # YOLOv5, as in MegaDetector 5: three anchors for each cell
            return with_objectness, 1
        if count == len(cells):  # YOLOX, which by default leaves its boxes relative to their cells
            break
    else:
        if columns == 6 and (rows[..., 5] % 1 == 0).all():  # YOLOv10, YOLO26 and RT-DETR: the best boxes only
            return ranked, 1
        if not in_pixels and rows.min() >= 0:  # older exports of RT-DETR
            return lambda rows: (rows[..., :4], rows[..., 4:]), 1
        raise ValueError(f"its output has the shape {tuple(rows.shape)}")

    def from_cells(rows: Tensor) -> tuple[Tensor, Tensor]:
        boxes = torch.cat([rows[..., :2] + cells[:, :2], rows[..., 2:4].exp()], -1) * cells[:, 2:]
        return with_objectness(torch.cat([boxes, rows[..., 4:]], -1))

    return with_objectness if in_pixels else from_cells, 255


def _kinds(names: list[str], classes: int, source: Path) -> list[Kind | None]:
    """What each class is. In a detector for wildlife, one that is no person or vehicle is an animal."""
    keys = [label_key(str(name)) for name in names]
    if classes == 80 and keys[:1] in ([], ["person"]):
        return [_COCO.get(number) for number in range(classes)]
    if len(keys) == classes:
        return ["person" if key == "person" else "vehicle" if key in _VEHICLES else "animal" for key in keys]
    if classes in (1, len(KINDS)):
        return list(KINDS[:classes])
    raise WildsignError(f"{source} does not name its {classes} classes: export it with `names` in its metadata.")


class _Scores(nn.Module):
    def __init__(self, decode: Decoder, kinds: list[Kind | None]) -> None:
        super().__init__()
        self.decode = decode
        self.belongs = torch.tensor([[kind == one for one in kinds] for kind in KINDS]).float()

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        boxes, scores = self.decode(rows)
        return boxes, (scores.unsqueeze(2) * self.belongs).max(-1).values


class _Wrapping:
    """Graphs can be merged only if their versions agree."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self._version = model.ir_version
        self._opset = next(one.version for one in model.opset_import if one.domain in ("", "ai.onnx"))

    def traced(self, module: nn.Module, example: Tensor, given: str, outputs: list[str]) -> onnx.ModelProto:
        file = io.BytesIO()
        trace(module, {given: example}, outputs, file, min(self._opset, OPSET))
        part = onnx.version_converter.convert_version(onnx.load_from_string(file.getvalue()), self._opset)
        part.ir_version = self._version
        return add_prefix(part, f"{given}/", rename_inputs=False, rename_outputs=False)
