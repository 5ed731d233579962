"""Full frames that are fetched from units, and pictures and sightings that are erased here and there."""

import zlib

from station.store.database import Database, Row
from station.store.reviews import note_rework
from station.store.sightings import SELECT
from wildsign.labels import PERSON, UNIDENTIFIED, VEHICLE
from wildsign.messages import Alert, FramePart, Order

ORDERS_AT_ONCE = 20
NEAR_SECONDS = 60


def find(database: Database, sighting_id: str) -> Row | None:
    row: Row | None = database.execute("SELECT * FROM orders WHERE id = ?", [sighting_id]).fetchone()
    return row


def open_for(database: Database, unit: str) -> list[Order]:
    query = "SELECT * FROM orders WHERE unit = ? AND open ORDER BY action = 'fetch', rowid LIMIT ?"
    return [
        Order(action="fetch" if row["action"] == "fetch" else "erase", id=row["id"], offset=row["fetched"])
        for row in database.execute(query, (unit, ORDERS_AT_ONCE))
    ]


def open_erasures(database: Database) -> dict[str, int]:
    return dict(
        database.execute("SELECT unit, count(*) FROM orders WHERE open AND action != 'fetch' GROUP BY 1").fetchall()
    )


def ask_for_frame(database: Database, sighting: Row) -> None:
    database.execute(
        """INSERT INTO orders (id, unit, action) VALUES (?, ?, 'fetch')
        ON CONFLICT DO UPDATE SET open = 1 WHERE action = 'fetch' AND size = 0""",
        (sighting["id"], sighting["unit"]),
    )


def put_part(database: Database, sighting_id: str, unit: str, part: FramePart) -> None:
    order = find(database, sighting_id)
    if not order or order["unit"] != unit or not order["open"] or (order["action"] != "fetch" and part.size):
        return
    fetched = order["fetched"]
    if (order["size"], order["checksum"]) != (part.size, part.checksum):  # a revision has replaced the frame
        fetched = _start_again(database, sighting_id)
    if part.size and part.offset == fetched:
        database.execute("INSERT INTO frame_parts VALUES (?, ?, ?)", (sighting_id, part.offset, part.content))
        fetched += len(part.content)
    if fetched == part.size and zlib.crc32(frame_of(database, sighting_id)) != part.checksum:
        fetched = _start_again(database, sighting_id)
    query = "UPDATE orders SET size = ?, checksum = ?, fetched = ?, open = ? WHERE id = ?"
    database.execute(query, (part.size, part.checksum, fetched, fetched < part.size, sighting_id))


def _start_again(database: Database, sighting_id: str) -> int:
    database.execute("DELETE FROM frame_parts WHERE id = ?", [sighting_id])
    return 0


def frame_of(database: Database, sighting_id: str) -> bytes:
    query = "SELECT content FROM frame_parts WHERE id = ? ORDER BY offset"
    return b"".join(row[0] for row in database.execute(query, [sighting_id]))


def erasure_of(database: Database, sighting_id: str, unit: str) -> str | None:
    """What was erased of something that has come again. The unit is then told again too."""
    query = "UPDATE orders SET open = 1 WHERE id = ? AND unit = ? AND action != 'fetch' RETURNING action"
    return next((row["action"] for row in database.execute(query, (sighting_id, unit)).fetchall()), None)


def erase(database: Database, sighting: Row, action: str) -> None:
    """With whatever else of that moment may show the same people: full frames, and pictures that nobody has cleared."""
    first, last = sighting["claimed"] - NEAR_SECONDS, sighting["claimed"] + sighting["duration"] + NEAR_SECONDS
    moment = sighting["unit"], sighting["camera"], sighting["boot"], first, last
    database.execute("INSERT INTO erased VALUES (?, ?, ?, ?, ?)", moment)
    others = database.execute(
        """SELECT id, unit, label, (SELECT reviewed FROM pictures WHERE id = s.id AND unit = s.unit) AS reviewed
        FROM sightings s WHERE unit = ? AND camera = ? AND boot IS ? AND claimed + duration >= ? AND claimed <= ?
            AND NOT nobody""",
        moment,
    ).fetchall()
    for other in others:
        is_cleared = other["reviewed"] and other["label"] not in (PERSON, VEHICLE, UNIDENTIFIED, "unusable")
        _erase(database, other, "unframe" if is_cleared else "expire")
    _erase(database, sighting, action)
    if action == "delete":
        if database.execute("DELETE FROM features WHERE id = ?", [sighting["id"]]).rowcount and sighting["edit"]:
            note_rework(database)
        database.execute("DELETE FROM notices WHERE sighting = ?", [sighting["id"]])
        database.execute("DELETE FROM replaced WHERE sighting = ?", [sighting["number"]])
        database.execute("DELETE FROM sightings WHERE number = ?", [sighting["number"]])


def erase_if_too_near(database: Database, alert: Alert) -> None:
    """For one that comes after the people of its moment were erased."""
    claimed = alert.time.timestamp()
    query = "SELECT 1 FROM erased WHERE unit = ? AND camera = ? AND boot IS ? AND last >= ? AND first <= ?"
    moment = alert.unit, alert.camera, alert.boot, claimed, claimed + alert.duration
    if not alert.nobody and database.execute(query, moment).fetchone():
        _erase(database, {"id": alert.id, "unit": alert.unit}, "expire")


def _erase(database: Database, row: Row | dict[str, str], action: str) -> None:
    database.execute(
        "INSERT OR REPLACE INTO orders (id, unit, action) VALUES (?, ?, ?)", (row["id"], row["unit"], action)
    )
    database.execute("DELETE FROM frame_parts WHERE id = ?", [row["id"]])
    if action != "unframe":
        database.execute("DELETE FROM pictures WHERE id = ?", [row["id"]])
        database.execute("DELETE FROM likenesses WHERE sighting = ?", [row["id"]])


def expired(database: Database, before: float, limit: int) -> list[Row]:
    """Sightings of people and vehicles that came before then, and whose pictures have not been erased."""
    query = f"""{SELECT} WHERE label IN (?, ?) AND received < ?
        AND NOT EXISTS (SELECT 1 FROM orders WHERE id = sightings.id AND action = 'expire') LIMIT ?"""
    return database.execute(query, (PERSON, VEHICLE, before, limit)).fetchall()
