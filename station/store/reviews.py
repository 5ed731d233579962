"""People's labels: each edit with what it replaced, renamed species, and the sightings drawn to be checked."""

from collections.abc import Sequence
from typing import Literal

from station.store.database import Database, Row, fact, put_fact
from station.store.sightings import SELECT

KEPT_EDITS = 1000
DRAWN_FROM = 2000  # the latest sightings
_GIVEN = "coalesce(review, species, outcome)"
_LABEL = f"coalesce((SELECT new FROM renames WHERE old = {_GIVEN}), {_GIVEN})"


def new_edit(database: Database) -> int:
    put_fact(database, "edit", edit := int(fact(database, "edit")) + 1)
    database.execute("DELETE FROM replaced WHERE edit <= ?", [edit - KEPT_EDITS])
    return edit


def review(database: Database, edit: int, sighting: Row, label: str | None, count: int | None) -> None:
    """None confirms the label, or leaves the count."""
    values = {**dict(sighting), "edit": edit, "label": label, "count": count}
    database.execute(
        """INSERT OR IGNORE INTO replaced VALUES (:edit, :number, :review, :review_count,
            (SELECT reviewed FROM pictures WHERE id = :id AND unit = :unit))""",
        values,
    )
    database.execute(
        f"""UPDATE sightings SET review = coalesce(:label, {_GIVEN}), label = coalesce(:label, label), edit = :edit,
            review_count = iif(:count IS NULL, review_count, nullif(:count, count))
        WHERE number = :number""",
        values,
    )
    database.execute("UPDATE pictures SET reviewed = 1 WHERE id = :id AND unit = :unit", values)


def touch(database: Database, sighting_id: str) -> None:
    database.execute("UPDATE sightings SET edit = ? WHERE id = ?", (new_edit(database), sighting_id))


def undo(database: Database, edit: int) -> int:
    """Those that nobody has changed since. Returns how many."""
    rows = database.execute(
        """SELECT r.*, id, unit FROM replaced r JOIN sightings s ON s.number = sighting AND s.edit = r.edit
        WHERE r.edit = ?""",
        [edit],
    ).fetchall()
    values = [{**dict(row), "undoing": undoing} for undoing in [new_edit(database)] for row in rows]
    database.executemany(
        "UPDATE sightings SET review = :review, review_count = :review_count, edit = :undoing WHERE number = :sighting",
        values,
    )
    database.executemany(f"UPDATE sightings SET label = {_LABEL} WHERE number = :sighting", values)
    database.executemany(
        "UPDATE pictures SET reviewed = reviewed AND coalesce(:reviewed, 0) WHERE id = :id AND unit = :unit", values
    )
    return len(rows)


def renames(database: Database, column: Literal["new", "given"] = "new") -> dict[str, str]:
    return dict(database.execute(f"SELECT old, {column} FROM renames ORDER BY old").fetchall())


def rename(database: Database, old: str, new: str) -> None:
    """What units and people said stays as it was, so this too can be undone."""
    database.execute("DELETE FROM renames WHERE old = ?", [new])  # it is given a name that it had before
    database.execute("INSERT OR REPLACE INTO renames VALUES (?, ?, ?)", (old, new, new))
    _relabel(database, old)


def undo_rename(database: Database, old: str) -> None:
    if new := renames(database).get(old):
        database.execute("DELETE FROM renames WHERE old = ?", [old])
        _relabel(database, new)


def _relabel(database: Database, label: str) -> None:
    given = renames(database, "given")
    for old, new in given.items():
        while new in given:
            new = given[new]
        database.execute("UPDATE renames SET new = ? WHERE old = ?", (new, old))
    database.execute(f"UPDATE sightings SET label = {_LABEL} WHERE label = ? AND label != {_LABEL}", [label])
    note_rework(database)


def note_rework(database: Database) -> None:
    put_fact(database, "reworked", new_edit(database))


def draw(database: Database, count: int) -> None:
    """A new round, at random and whatever the unit or a person has said of them."""
    database.execute(
        """UPDATE sightings SET drawn = (SELECT coalesce(max(drawn), 0) + 1 FROM sightings WHERE drawn IS NOT NULL)
        WHERE number IN (
            SELECT number FROM sightings s
            WHERE number > (SELECT max(number) FROM sightings) - ? AND drawn IS NULL AND outcome IN ('known', 'unknown')
                AND EXISTS (SELECT 1 FROM pictures WHERE id = s.id AND unit = s.unit)
            ORDER BY random() LIMIT ?)""",
        (DRAWN_FROM, count),
    )


def last_round(database: Database) -> list[Row]:
    latest = "(SELECT max(drawn) FROM sightings WHERE drawn IS NOT NULL)"
    return database.execute(f"{SELECT} WHERE drawn = {latest} AND drawn IS NOT NULL ORDER BY number").fetchall()


def checked(database: Database, limit: int) -> Sequence[Row]:
    """The newest, of whole rounds only: those that are quickly answered are the easy ones."""
    return database.execute(
        """SELECT unit, outcome, species, species_set, label FROM sightings WHERE drawn IS NOT NULL AND drawn NOT IN (
            SELECT drawn FROM sightings WHERE drawn IS NOT NULL AND +review IS NULL) ORDER BY drawn DESC LIMIT ?""",
        [limit],
    ).fetchall()
