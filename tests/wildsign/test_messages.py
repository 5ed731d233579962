import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.unit import camera_name
from tests.support.records import alert
from wildsign.errors import NewerFormatError, WildsignError
from wildsign.messages import MAX_ALERT_BYTES, Acks, Alert, BadMessageError, Effort, Health, decode, decode_features

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)


def test_the_longest_alert_fits_its_limit():
    longest = alert(
        9_999_999,
        "é" * 32,
        unit="u" * 32,
        camera=camera_name('"é' * 99),
        score=-1.2345678901234567e-100,
        typicality=0.123,
        time="2026-01-01T00:00:00+05:45",
        revision=1_800_000_000,
        timed_by_file=True,
        nobody=True,
        duration=999_999.9,
        species_set="0" * 12,
        count=999,
    )
    assert len(longest.encode()) <= MAX_ALERT_BYTES
    assert decode(Alert, longest.encode()) == longest


def test_a_herds_alert_keeps_its_count_and_as_many_boxes_as_fit():
    payload = alert(count=40, boxes=[(0.123, 0.123, 0.123, number / 1000) for number in range(40)]).encode()
    arrived = decode(Alert, payload)
    assert (len(payload) <= MAX_ALERT_BYTES, arrived.count) == (True, 40)
    assert [box[3] for box in arrived.boxes[:5]] == [0, 0.001, 0.002, 0.003, 0.004]


@given(st.sampled_from(list(Alert.model_fields)), JSON)
def test_any_value_in_any_field_is_accepted_whole_or_refused_clearly(field, value):
    payload = json.dumps({**json.loads(alert().encode()), field: value}).encode()
    with suppress(WildsignError):
        accepted = decode(Alert, payload)
        assert decode(Alert, accepted.encode()) == accepted


@given(
    st.binary(max_size=60).filter(lambda payload: b"{" not in payload), st.sampled_from([Alert, Acks, Effort, Health])
)
def test_noise_is_refused(payload, kind):
    with pytest.raises(BadMessageError):
        decode(kind, payload)


@pytest.mark.parametrize("payload", [b"[" * 10_000, b" " * 20_001, alert().encode().replace(b"0.5", b"NaN")])
def test_deep_huge_and_nan_are_refused(payload):
    with pytest.raises(BadMessageError):
        decode(Alert, payload)


@pytest.mark.parametrize("payload", [b'{"v": 2}', alert(v=2).encode()])
def test_a_newer_format_is_named_as_such(payload):
    with pytest.raises(NewerFormatError, match="upgrade"):
        decode(Alert, payload)


@pytest.mark.parametrize("values", [b"", b"\x00", b"\x00\x7e", b"\x00\x00"])
def test_features_must_be_finite_halves(values):
    with pytest.raises(BadMessageError):
        decode_features(b"0" * 12 + values)
