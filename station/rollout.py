"""Getting a species set to the units that should run it, and taking it back."""

import time
from collections.abc import Collection, Iterable

from station.database import Database
from wildsign.link import Link
from wildsign.messages import topic
from wildsign.species import as_update

RESEND_SECONDS = 3600
_BOUND_FOR = "coalesce(wanted_set, json_extract(health, '$.species_set'))"  # the set that a unit has, or will get


def roll_out(database: Database, set_id: str, units: Iterable[str]) -> None:
    database.execute("UPDATE species_sets SET adopted = ? WHERE id = ?", (time.time(), set_id))
    chosen = [{"id": set_id, "unit": unit} for unit in units]
    database.executemany(
        f"""UPDATE units SET previous_set = {_BOUND_FOR}, wanted_set = :id
        WHERE unit = :unit AND {_BOUND_FOR} IS NOT :id""",
        chosen,
    )
    # One that refused it before gets another try.
    database.executemany("UPDATE units SET health = json_remove(health, '$.refused_set') WHERE unit = :unit", chosen)


def roll_back(database: Database, set_id: str) -> None:
    """The units that got this set return to what each ran before, and its parent is the current set again."""
    values = {"id": set_id, "now": time.time()}
    parent = "(SELECT parent FROM species_sets WHERE id = :id)"
    database.execute(f"UPDATE species_sets SET adopted = :now WHERE id = {parent}", values)
    database.execute(
        f"""UPDATE units SET previous_set = NULL,
            wanted_set = coalesce((SELECT id FROM species_sets WHERE id = previous_set), {parent})
        WHERE {_BOUND_FOR} = :id""",
        values,
    )


def hand_over(database: Database, successors: dict[str, str]) -> None:
    """Each unit is to get the successor of the set that it has or was to get, once its bundle is upgraded."""
    for unit, bound_for, previous in database.execute(f"SELECT unit, {_BOUND_FOR}, previous_set FROM units").fetchall():
        if bound_for in successors:
            query = "UPDATE units SET wanted_set = ?, previous_set = ? WHERE unit = ?"
            database.execute(query, (successors[bound_for], successors.get(previous), unit))


class Rollout:
    """A set is sent when a unit that lacks it is there. Retained, it would be downloaded at every reconnection."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._sent: dict[str, tuple[list[object], float]] = {}  # which roll-out each unit was last sent, and when
        self._looked_at = 0.0

    def forget(self, unit: str) -> None:
        """The unit has come or gone, so what was sent may not have arrived."""
        self._sent.pop(unit, None)

    def send_due(self, database: Database, just_heard: Collection[str] = ()) -> None:
        now = time.monotonic()
        if not just_heard and now - self._looked_at < 1:
            return
        self._looked_at = now
        due = database.execute(
            """SELECT unit, state, wanted_set, adopted FROM units JOIN species_sets ON id = wanted_set
            WHERE wanted_set != coalesce(json_extract(health, '$.species_set'), '')
            AND wanted_set != coalesce(json_extract(health, '$.refused_set'), '')
            AND coalesce(model = nullif(json_extract(health, '$.model'), ''), true)"""
        )
        for unit, state, *order in due.fetchall():
            last_order, sent_at = self._sent.get(unit, (None, 0.0))
            is_there = unit in just_heard or state == "online"
            went_astray = unit in just_heard and now - sent_at > RESEND_SECONDS
            if is_there and (order != last_order or went_astray):
                (content,) = database.execute("SELECT content FROM species_sets WHERE id = ?", order[:1]).fetchone()
                if self._link.publish(topic(unit, "updates"), as_update(content)):
                    self._sent[unit] = order, now
