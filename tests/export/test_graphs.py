from types import SimpleNamespace

import numpy as np
import onnx
import pytest

from calibration.commands import DEFAULT_ENCODER
from calibration.models import prepare_model
from edge.backends import open_backend
from edge.backends.base import BackendError, self_check
from edge.backends.cpu import CpuBackend
from edge.vision.crops import resized
from export.precision import to_fp16
from tests.support.torch_graph import TorchGraph
from wildsign.images import read_image
from wildsign.model import HEAD_CAPACITY, blank_inputs, similarity


def test_the_graph_is_static_opset_17_from_uint8_with_the_head_as_an_input(bundle):
    for precision in ("fp32", "fp16"):
        model = onnx.load(bundle.model.encoder.path(precision))
        onnx.checker.check_model(model, full_check=True)
        shapes = {
            one.name: [dimension.dim_value for dimension in one.type.tensor_type.shape.dim]
            for one in (*model.graph.input, *model.graph.output)
        }
        assert shapes == {
            "image": [1, 224, 224, 3],
            "weights": [384, HEAD_CAPACITY],
            "bias": [HEAD_CAPACITY],
            "features": [1, 384],
            "logits": [1, HEAD_CAPACITY],
        }
        assert [opset.version for opset in model.opset_import] == [17]
        assert model.graph.input[0].type.tensor_type.elem_type == onnx.TensorProto.UINT8
        assert [node.op_type for node in model.graph.node if "image" in node.input] == ["Cast"]
        assert not {"Resize", "If", "Attention"} & {node.op_type for node in model.graph.node}


def in_true_half_precision(model):
    graph = TorchGraph(model)
    return SimpleNamespace(
        name="PyTorch",
        inputs={one.name: [axis.dim_value for axis in one.type.tensor_type.shape.dim] for one in model.graph.input},
        run=lambda inputs: {name: values.numpy() for name, values in graph(inputs).items()},
    )


@pytest.fixture(scope="module")
def base_model():
    return prepare_model(DEFAULT_ENCODER, "none").encoder


def test_dinov2_b_is_right_in_true_half_precision_only_because_of_our_casts(base_model):
    self_check(in_true_half_precision(onnx.load(base_model.path("fp16"))), base_model, "fp16")
    without_casts = to_fp16(onnx.load(base_model.path("fp32")), fp32_operators=[])
    with pytest.raises(BackendError, match="wrong features"):
        self_check(in_true_half_precision(without_casts), base_model, "fp16")


def test_the_detector_is_right_in_true_half_precision(bundle):
    self_check(in_true_half_precision(onnx.load(bundle.model.detector.path("fp16"))), bundle.model.detector, "fp16")


def test_dinov2_b_passes_the_self_check_in_int8(base_model):
    backend, faults = open_backend(base_model, "cpu")
    assert (backend.name, faults) == ("cpu int8", [])


def in_int8_and_fp32(graph, output, data):
    """On real photos, since the rounding was prepared on drawn scenes."""
    side = graph.samples.shape[1]
    photos = sorted((data / "nacti" / "images" / "bobcat").iterdir())[::12][:5]
    images = [resized(read_image(photo, side), side, side)[None] for photo in photos]
    for precision in ("int8", "fp32"):
        backend = CpuBackend(graph, precision)
        yield np.vstack([backend.run({"image": one, **blank_inputs(backend.inputs)})[output] for one in images])


# The second has channels that grow huge only on fine texture.
@pytest.mark.parametrize("encoder", [DEFAULT_ENCODER, "vit_base_patch16_224.augreg2_in21k_ft_in1k"])
def test_int8_keeps_the_features_of_real_photos(encoder, data):
    assert similarity(*in_int8_and_fp32(prepare_model(encoder, "none").encoder, "features", data)).mean() > 0.995


def test_int8_keeps_the_detectors_faint_scores_on_real_photos(bundle, data):
    rounded, exact = in_int8_and_fp32(bundle.model.detector, "scores", data)
    counted = exact >= bundle.model.settings.detector.least
    assert np.median(abs(np.log(rounded[counted] / exact[counted]))) < 0.1
