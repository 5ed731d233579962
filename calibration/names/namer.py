"""How well each name on the site's list fits a picture. It needs no PyTorch."""

import numpy as np
import onnxruntime
import safetensors.numpy
from PIL import Image, ImageOps

from wildsign.agreement import Floats, softmax
from wildsign.bundle import SiteList
from wildsign.images import Pixels
from wildsign.model import Features, unit_length

SHARPNESS = 100  # about the scale that the model gives its own cosines
OTHERS_HANDICAP = 0.02  # the best of many names that are not on the list wins too often by chance


class Namer:
    def __init__(self, site: SiteList) -> None:
        texts = safetensors.numpy.load(site.texts)
        self.names, self._names, self._others = site.names, texts["names"], texts["others"]
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # a station has other work to do
        self._session = onnxruntime.InferenceSession(site.graph, options, ["CPUExecutionProvider"])

    def cosines(self, picture: Pixels) -> Features:
        """To each name, and last to the best of those that are not on the list."""
        size = self._session.get_inputs()[0].shape[1]
        image = ImageOps.autocontrast(Image.fromarray(picture).resize((size, size)), 0.5, preserve_tone=True)
        embedding = unit_length(self._session.run(None, {"image": np.asarray(image)[None]})[0][0])
        other = (self._others @ embedding).max(initial=-1) - OTHERS_HANDICAP
        return np.append(self._names @ embedding, other).astype(np.float32)


def beliefs(cosines: Features) -> Floats:
    return softmax(SHARPNESS * cosines.astype(np.float64))


def likeliest(names: list[str], cosines: Features, count: int = 3) -> list[str]:
    """The names that best fit these visits, of which each has a row."""
    return [names[column] for column in np.argsort(-cosines[:, :-1].mean(0))[:count]]
