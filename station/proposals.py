"""What the station makes of a unit's effort: new deployments after a move or a long pause, and doubts about dates."""

import math
from itertools import pairwise

from station import clocks
from station.clocks import CAMERA_TOLERANCE_SECONDS, Now
from station.deployments import Position, deployments
from station.store import deployments as records
from station.store import times
from station.store.database import Database, Row
from station.store.deployments import Camera
from wildsign.messages import LONGEST_PAUSE_SECONDS, Effort

MOVED_METRES = 30  # beyond the scatter of a hand-held GPS
METRES_PER_DEGREE = 111_195
STRAY_SECONDS = 365 * 86400  # a single day's photos this long before all others bear a wrong date


def store_effort(database: Database, unit: str, effort: Effort, now: Now) -> None:
    camera = Camera(unit, effort.camera)
    records.ensure_first(database, camera)
    timing, watched = clocks.timing_of(database, unit, effort.camera, effort, now), effort.duration
    if timing.clock == "wrong" and effort.by_wakes:
        watched = 0
    elif not (timing.clock == "wrong" or effort.boot or now.is_behind(timing.at + watched)):
        ahead = timing.at + watched - max(now)
        watched = max(watched - ahead, 0) if ahead > CAMERA_TOLERANCE_SECONDS else watched
    if effort.latitude is not None and effort.longitude is not None:
        _take_position(database, camera, (effort.latitude, effort.longitude), timing.at)
    if records.put_effort(database, unit, effort, timing, watched, now.time):
        if not effort.by_wakes:
            clocks.carry_correction(database, *camera, "effort", effort.id, timing, now.time)
        if records.stands_apart(database, camera, effort.id, LONGEST_PAUSE_SECONDS):
            propose(database, camera)


def _take_position(database: Database, camera: Camera, position: Position, at: float) -> None:
    """A new position holds only from where the camera's record ends, even if an old card is read with it."""
    before = records.swap_position(database, camera, position)
    if before == position:
        return
    standing = deployments(database, camera)
    latest = standing[-1]
    if before is None:
        records.report_position(database, standing[0].number, position)
    elif latest.is_placed and (camera.name or _metres_between(latest.position or before, position) <= MOVED_METRES):
        return  # a trail camera stays where someone put it, and a unit's move may have been entered already
    elif _metres_between(before, position) <= MOVED_METRES:  # a better fix of the same place
        for row in [row for row in records.rows(database, camera) if row["reported_latitude"] is not None][-1:]:
            records.report_position(database, row["number"], position)
    else:
        since = max(at, records.watched_until(database, camera) + 1, latest.record["opens"] + 1)
        records.report_position(database, records.add(database, camera, "moved", since), position)
        records.reassign(database, camera)


def _metres_between(one: Position, other: Position) -> float:
    east = ((other[1] - one[1] + 180) % 360 - 180) * math.cos(math.radians(one[0]))
    return METRES_PER_DEGREE * math.hypot(other[0] - one[0], east)


def propose(database: Database, camera: Camera) -> None:
    """Doubt stray dates, and begin a deployment after each long pause that is left."""
    effort = [one for one in records.effort_of(database, camera) if one["clock"] != "wrong"]
    by_camera = _runs([one for one in effort if not (one["boot"] or one["by_wakes"])])
    for run, following in pairwise(by_camera):
        if _is_stray(run, following):
            times.doubt(database, *camera, run[0]["at"] - 1, _end_of(run) + 1, instead=following[0]["at"])
            effort = [one for one in effort if one not in run]

    pauses = [(_end_of(run), following[0]["at"]) for run, following in pairwise(_runs(effort))]
    rows = records.rows(database, camera)
    moves = [row["opens"] for row in rows if row["cause"] != "pause" and not row["joined"]]
    pauses = [(start, end) for start, end in pauses if not any(start < opens <= end for opens in moves)]
    openings = []
    for row in (row for row in rows if row["cause"] == "pause"):
        if any(row["since"] == end - 1 for _, end in pauses) or not records.withdraw(database, row["number"]):
            openings += [row["opens"], row["since"]]
    for start, end in pauses:
        if not any(start < opens <= end for opens in openings):
            records.add(database, camera, "pause", end - 1)
    records.reassign(database, camera)


def _runs(effort: list[Row]) -> list[list[Row]]:
    runs: list[list[Row]] = []
    end = -math.inf
    for one in effort:
        if one["at"] - end > LONGEST_PAUSE_SECONDS:
            runs.append([])
        runs[-1].append(one)
        end = max(end, one["at"] + one["watched"])
    return runs


def _end_of(run: list[Row]) -> float:
    return float(max(one["at"] + one["watched"] for one in run))


def _is_stray(run: list[Row], following: list[Row]) -> bool:
    """A camera that has lost its power starts again on a first of January."""
    start, end = run[0]["at"], _end_of(run)
    began = clocks.local_time(start, run[0]["utc_offset"])
    is_alone = end - start < 86400 and following[0]["at"] - end > STRAY_SECONDS
    return all(one["clock"] == "right" for one in run) and ((began.month, began.day) == (1, 1) or is_alone)
