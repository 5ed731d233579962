"""Full frames that are fetched from units, and pictures and sightings that are erased here and there."""

import zlib

from station.store.database import Database, Row
from station.store.sightings import SELECT
from wildsign.labels import PERSON, VEHICLE
from wildsign.messages import FramePart, Order

ORDERS_AT_ONCE = 20
EPISODE_SECONDS = 300  # the longest burst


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
    """`expire` or `delete`, for something that has come again. The unit is then told again too."""
    query = "UPDATE orders SET open = 1 WHERE id = ? AND unit = ? AND action != 'fetch' RETURNING action"
    return next((row["action"] for row in database.execute(query, (sighting_id, unit)).fetchall()), None)


def erase(database: Database, sighting: Row, action: str) -> None:
    """Its pictures go, and those of its episode's other sightings, which may show the same people."""
    others = database.execute(
        """SELECT id, unit FROM sightings s
        WHERE unit = :unit AND camera = :camera AND at BETWEEN :at - :reach AND :at + :duration + :reach
            AND NOT nobody AND label != :person AND id != :id AND count IS NOT NULL
            AND (label = :vehicle
                OR NOT EXISTS (SELECT 1 FROM pictures WHERE id = s.id AND unit = s.unit AND reviewed))""",
        {**dict(sighting), "reach": EPISODE_SECONDS, "person": PERSON, "vehicle": VEHICLE},
    ).fetchall()
    for row, what in ((sighting, action), *((other, "expire") for other in others)):
        database.execute(
            "INSERT OR REPLACE INTO orders (id, unit, action) VALUES (?, ?, ?)", (row["id"], row["unit"], what)
        )
        for table in ("pictures", "frame_parts", "features"):
            database.execute(f"DELETE FROM {table} WHERE id = ?", [row["id"]])
        database.execute("DELETE FROM likenesses WHERE sighting = ?", [row["id"]])
    if action == "delete":
        database.execute("DELETE FROM notices WHERE sighting = ?", [sighting["id"]])
        database.execute("DELETE FROM replaced WHERE sighting = ?", [sighting["number"]])
        database.execute("DELETE FROM sightings WHERE number = ?", [sighting["number"]])


def expired(database: Database, before: float, limit: int) -> list[Row]:
    """Sightings of people and vehicles that came before then, and whose pictures have not been erased."""
    query = f"""{SELECT} WHERE label IN (?, ?) AND received < ?
        AND NOT EXISTS (SELECT 1 FROM orders WHERE id = sightings.id AND action != 'fetch') LIMIT ?"""
    return database.execute(query, (PERSON, VEHICLE, before, limit)).fetchall()
