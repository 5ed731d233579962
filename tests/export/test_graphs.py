import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from scipy.special import erf

from calibration.commands import DEFAULT_ENCODER
from calibration.models import prepare_model
from edge.backends import open_backend
from export.precision import to_fp16
from wildsign.model import HEAD_CAPACITY, similarity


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


class MatMul(OpRun):
    """As a tensor core does it: summed in FP32, and rounded to the input's type."""

    def _run(self, left, right):
        return ((left.astype(np.float32) @ right.astype(np.float32)).astype(left.dtype),)


class Erf(OpRun):
    def _run(self, values):
        return (erf(values.astype(np.float32)).astype(values.dtype),)


class LayerNormalization(OpRun):
    """In its input's own type throughout, which CPU runtimes quietly widen."""

    def _run(self, values, scale, shift, axis=None, epsilon=None, stash_type=None):
        centred = values - values.mean(-1, keepdims=True)
        spread = np.sqrt((centred * centred).mean(-1, keepdims=True) + values.dtype.type(epsilon))
        return (centred / spread * scale + shift,)


@pytest.fixture(scope="module")
def base_model():
    return prepare_model(DEFAULT_ENCODER, "none").encoder


@pytest.mark.filterwarnings("ignore:overflow")
def test_dinov2_b_is_right_in_true_half_precision_only_because_of_our_casts(base_model):
    def agreement(graph):
        evaluator = ReferenceEvaluator(graph, new_ops=[MatMul, Erf, LayerNormalization])
        head = {"weights": np.zeros((768, HEAD_CAPACITY), np.float32), "bias": np.zeros(HEAD_CAPACITY, np.float32)}
        (features,) = evaluator.run(["features"], {"image": base_model.samples[:1], **head})
        return similarity(features[0], base_model.expected["features"][0])

    assert agreement(onnx.load(base_model.path("fp16"))) > 0.999
    assert not agreement(to_fp16(onnx.load(base_model.path("fp32")), fp32_operators=[])) > 0.995


def test_dinov2_b_passes_the_self_check_in_int8(base_model):
    backend, faults = open_backend(base_model, "cpu")
    assert (backend.name, faults) == ("cpu int8", [])
