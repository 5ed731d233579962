"""Each family's output layout, from a graph that reports one box wherever the picture is bright."""

import numpy as np
import onnx
import pytest
import torch

from calibration.models import prepare_model
from edge.backends import open_backend
from edge.vision.detector import detect
from export.graph import trace
from wildsign.errors import WildsignError

SIDE, CELLS = 128, 16 * 16 + 8 * 8 + 4 * 4
NAMES = "{0: 'animal', 1: 'person', 2: 'vehicle'}"


def rows_of(count, row, at=0):
    rows = torch.zeros(1, count, len(row))
    rows[0, at] = torch.tensor(row)
    return rows


# A person of confidence 0.8, whose box is 32 x 64 pixels around (80, 64). Then the column of its score, and white.
LAYOUTS = {
    "YOLOv5": (rows_of(3 * CELLS, [80, 64, 32, 64, 0.8, 0, 1, 0]), 4, 1),
    "YOLOv8": (rows_of(CELLS, [80, 64, 32, 64, 0, 0.8, 0]), 5, 1),
    "YOLOv10": (rows_of(300, [64, 32, 96, 96, 0.8, 1]), 4, 1),
    "RT-DETR": (rows_of(300, [80 / SIDE, 0.5, 0.25, 0.5, 0, 0.8, 0]), 5, 1),
    "YOLOX": (rows_of(CELLS, [0, 0, np.log(4), np.log(8), 0.8, 0, 1, 0], at=8 * 16 + 10), 4, 255),
}


class Planted(torch.nn.Module):
    def __init__(self, family):
        super().__init__()
        self.rows, column, self.white = LAYOUTS[family]
        self.is_score, self.transposed = (torch.arange(self.rows.shape[2]) == column).float(), family == "YOLOv8"

    def forward(self, images):
        rows = self.rows * (1 + self.is_score * (images.max() / self.white - 1))
        return rows.transpose(1, 2) if self.transposed else rows


def export(module, path, names=NAMES):
    trace(module, {"images": torch.zeros(1, 3, SIDE, SIDE)}, ["output0"], path, opset=12)
    model = onnx.load(path)
    onnx.helper.set_model_props(model, {"names": names})
    onnx.save(model, path)
    return str(path)


@pytest.mark.parametrize("family", LAYOUTS)
def test_a_box_comes_out_where_it_lies_in_a_wide_frame(bundle, tmp_path, family):
    model = prepare_model(bundle.model.name, export(Planted(family), tmp_path / "mine.onnx"))
    backend, faults = open_backend(model.detector, "cpu")
    (found,), _ = detect(backend, model.settings.detector, np.full((300, 600, 3), 255, np.uint8))
    assert (found.kind, faults) == ("person", [])
    assert (found.confidence, *found.box) == pytest.approx((0.8, 0.5, 0, 0.25, 1), abs=0.01)


def test_a_file_that_is_no_detector_is_named(bundle, tmp_path):
    for path in (export(torch.nn.Flatten(), tmp_path / "flat.onnx"), __file__):
        with pytest.raises(WildsignError, match="not a YOLO detector"):
            prepare_model(bundle.model.name, path)
