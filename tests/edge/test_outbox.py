import sqlite3

import pytest

from edge.delivery.outbox import Outbox, Priority
from tests.support.records import alert, envelope, picture_envelope
from wildsign.errors import NewerFormatError


def test_unknowns_go_first_and_text_before_pictures_also_after_a_restart(tmp_path):
    envelopes = [
        picture_envelope(1),
        envelope(alert(1)),
        picture_envelope(2, 9, Priority.UNKNOWN_PICTURE),
        envelope(alert(2, None)),
    ]
    Outbox(tmp_path / "outbox.sqlite").put(envelopes)
    assert Outbox(tmp_path / "outbox.sqlite").first(9) == [envelopes[index] for index in (3, 1, 2, 0)]


def test_an_acknowledgement_of_an_older_revision_keeps_the_newer(tmp_path):
    outbox, old, new = Outbox(tmp_path / "outbox.sqlite"), envelope(alert()), envelope(alert(revision=1))
    outbox.put([old, new, old])
    outbox.settle({old.receipt: None})
    assert outbox.first(9) == [new]
    outbox.settle({new.receipt: None})
    assert len(outbox) == 0


@pytest.mark.parametrize(("damaged_share", "least_saved"), [(0, 0), (0.5, 900)])
def test_a_damaged_file_is_kept_and_what_can_be_read_is_saved(tmp_path, damaged_share, least_saved):
    path = tmp_path / "outbox.sqlite"
    outbox = Outbox(path)
    outbox.put([envelope(alert(number)) for number in range(1000)])
    outbox.close()
    content = bytearray(path.read_bytes())
    start = content.index(alert(500).id.encode() + b'","rev') // 4096 * 4096 if damaged_share else 0
    content[start : start + 4096] = b"\xff" * 4096
    path.write_bytes(content)

    outbox = Outbox(path)
    outbox.put([envelope(alert(5000))])
    waiting = outbox.first(2000)
    assert len(waiting) > least_saved
    assert alert(5000).id in {one.id for one in waiting}
    assert len(list(tmp_path.glob("outbox.damaged-*.sqlite"))) == outbox.counters["dropped damaged outboxes"] == 1


def test_a_newer_outbox_is_refused_untouched(tmp_path):
    path = tmp_path / "outbox.sqlite"
    sqlite3.connect(path).execute("PRAGMA user_version = 3")
    before = path.read_bytes()
    with pytest.raises(NewerFormatError):
        Outbox(path)
    assert path.read_bytes() == before


def test_what_a_restored_station_lacks_is_sent_again_and_what_was_forgotten_is_a_gap(tmp_path):
    outbox, sent = Outbox(tmp_path / "outbox.sqlite"), [envelope(alert(number)) for number in range(4)]
    outbox.put(sent)
    outbox.settle({one.receipt: serial for serial, one in enumerate(sent, 1)})
    outbox.drop_delivered(2)
    outbox.rewind(3)
    assert (outbox.first(9), outbox.counters["gap found"]) == (sent[3:], 0)
    outbox.rewind(1)
    assert (set(outbox.first(9)), bool(outbox.counters["gap found"])) == (set(sent[2:]), True)


def test_only_the_latest_deliveries_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr("edge.delivery.outbox.MAX_DELIVERED", 3)
    outbox, sent = Outbox(tmp_path / "outbox.sqlite"), [envelope(alert(number)) for number in range(8)]
    for one in sent:
        outbox.put([one])
        outbox.settle({one.receipt: 1})
    outbox.rewind(0)
    assert outbox.first(9) == sent[-3:]
