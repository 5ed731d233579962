"""How well the stored prototypes and the head agree. Higher means more familiar.

Everything is float64: on real features the published score is near 1e-6, and FP16 loses its order.
"""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
ScoreName = Literal["published", "whitened"]

EPSILON = 1e-8


def agreement_score(distances: ArrayLike, logits: ArrayLike) -> Floats:
    """The score of Huo, Muthivhi, van Zyl and Gustafsson (arXiv 2510.17338), from 0 to 1.

    With p = softmax(1 / distances) over the prototypes and q = softmax(logits) over the same n classes,
    it is (1 - JS(p, q)) * (1 - H(p) / log n) * (1 - H(q) / log n), with JS in bits.
    Classes lie along the last axis, so a batch gives one score for each row.
    """
    distances, logits = np.asarray(distances, np.float64), np.asarray(logits, np.float64)
    if distances.shape != logits.shape or distances.ndim == 0 or distances.shape[-1] < 2:
        raise ValueError("distances and logits need the same shape, with at least two classes")
    if not (np.isfinite(distances).all() and np.isfinite(logits).all() and (distances >= 0).all()):
        raise ValueError("distances and logits must be finite, and distances not negative")
    p, q = softmax(1 / (distances + EPSILON)), softmax(logits)
    middle = (p + q) / 2
    jensen_shannon = (_divergence(p, middle) + _divergence(q, middle)) / (2 * np.log(2))
    score: Floats = np.clip((1 - jensen_shannon) * _certainty(p) * _certainty(q), 0, 1)
    return score


def whitened_score(closeness: NDArray[np.float32], logits: ArrayLike) -> Floats:
    """The closeness to each prototype, averaged by the head's belief in its species."""
    score: Floats = (softmax(np.asarray(logits, np.float64)) * closeness).sum(-1)
    return score


def softmax(values: Floats) -> Floats:
    powers = np.exp(values - values.max(-1, keepdims=True))
    shares: Floats = powers / powers.sum(-1, keepdims=True)
    return shares


def _divergence(p: Floats, reference: Floats) -> Floats:
    ratio = np.divide(p, reference, out=np.ones_like(p), where=(p > 0) & (reference > 0))
    nats: Floats = (p * np.log(ratio)).sum(-1)
    return nats


def _certainty(p: Floats) -> Floats:
    # 1 - H(p) / log n, as a divergence from uniform, which keeps its digits when p is nearly uniform.
    classes = p.shape[-1]
    certainty: Floats = np.maximum(_divergence(p, np.full_like(p, 1 / classes)), 0) / np.log(classes)
    return certainty
