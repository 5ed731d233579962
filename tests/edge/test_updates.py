import os
import signal
import sys
from dataclasses import replace

import pytest

from edge.delivery.updates import Updates
from wildsign.species import FORMAT, as_update


def variant(species, **rules):
    return replace(species, rules=species.rules.model_copy(update=rules))


def test_an_update_is_used_at_once_and_after_a_restart(bundle, tmp_path):
    updates, new = Updates(bundle, tmp_path), variant(bundle.species, threshold=0.1)
    updates.receive(as_update(new.content))
    assert updates.species.id == Updates(bundle, tmp_path).species.id == new.id != bundle.species.id


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda species: as_update(species.content)[:-1], "checksum"),
        (lambda species: as_update(b"nonsense"), "damaged"),
        (lambda species: as_update(variant(species, model="0" * 12).content), "is for model"),
        (lambda species: as_update(variant(species, format=FORMAT + 1).content), "upgrade"),
        (lambda species: as_update(variant(species, format=FORMAT - 1).content), "older bundle"),
        (lambda species: as_update(variant(species, lookalikes=["empty"]).content), "does not fit"),
        (lambda species: as_update(variant(species, likeness=[1, 1]).content), "does not fit"),
        (lambda species: as_update(variant(species, likeness=[1, 1, 0]).content), "damaged"),
        (lambda species: as_update(variant(species, sharpness=-1).content), "damaged"),
        (lambda species: as_update(replace(species, head=species.head[:1]).content), "does not fit"),
        (lambda species: as_update(replace(species, head=species.head * float("nan")).content), "does not fit"),
    ],
)
def test_a_bad_update_is_refused_with_its_cause(bundle, tmp_path, spoil, cause):
    updates = Updates(bundle, tmp_path)
    updates.receive(spoil(bundle.species))
    assert cause in updates.fault
    assert updates.species is bundle.species
    assert list(tmp_path.iterdir()) == []


@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_a_kill_before_any_line_of_an_update_leaves_the_old_set_or_the_new(bundle, tmp_path):
    old, new = variant(bundle.species, threshold=0.1), variant(bundle.species, threshold=0.2)

    def update_until_killed(lines):
        def count(frame, event, _):
            nonlocal lines
            if event == "line" and frame.f_code.co_filename.endswith(("updates.py", "storage.py")):
                lines -= 1
                if lines < 0:
                    os.kill(os.getpid(), signal.SIGKILL)
            return count

        sys.settrace(count)
        updates.receive(as_update(new.content))
        os._exit(0)

    survivors, status = [], 1
    while status:
        updates = Updates(bundle, tmp_path)
        updates.receive(as_update(old.content))
        child = os.fork() or update_until_killed(len(survivors))
        status = os.waitpid(child, 0)[1]
        survivors.append(Updates(bundle, tmp_path).species.id)
    assert set(survivors) == {old.id, new.id}
    assert len(survivors) > 20
