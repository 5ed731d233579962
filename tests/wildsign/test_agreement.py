import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wildsign import agreement_score

# From 60-digit arithmetic.
VALUES = [
    ([0.5, 2, 4], [4, 0, -1], 0.219992555224),
    ([0.5, 2, 4], [-1, 0, 4], 0.0860482895375),
    ([28, 45, 47, 50], [9, -2, -1, -3], 6.6393150496e-6),
    ([44, 45, 45.5, 46], [1.5, 1, 0, -1], 9.17102051823e-9),
    ([0, 3], [1000, -1000], 1.0),
    ([7, 7, 7], [5, 0, 0], 0),
]
CLASSES = st.lists(st.tuples(st.floats(0, 1e6), st.floats(-1e4, 1e4)), min_size=2, max_size=30)


@pytest.mark.parametrize(("distances", "logits", "expected"), VALUES)
def test_the_score_is_the_published_one(distances, logits, expected):
    assert agreement_score(distances, logits) == pytest.approx(expected, rel=1e-6, abs=1e-15)


def test_a_batch_in_half_precision_is_scored_in_double():
    distances, logits, expected = zip(*VALUES[2:4], strict=True)
    assert agreement_score(np.float16(distances), np.float16(logits)) == pytest.approx(expected, rel=1e-6)


@given(CLASSES, st.randoms())
def test_the_score_is_a_share_that_ignores_class_order_and_a_shift_of_logits(classes, random):
    distances, logits = np.array(classes).T
    order = random.sample(range(len(classes)), len(classes))
    score = agreement_score(distances, logits)
    assert 0 <= score <= 1
    assert agreement_score(distances[order], logits[order] + 8) == pytest.approx(score, abs=1e-9)


@pytest.mark.parametrize(("distances", "logits"), [([1], [1]), ([1, 2], [1]), ([1, np.nan], [1, 2]), ([-1, 2], [0, 0])])
def test_meaningless_input_is_refused(distances, logits):
    with pytest.raises(ValueError, match="distances"):
        agreement_score(distances, logits)
