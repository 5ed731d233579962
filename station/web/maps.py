"""A map that needs no internet: the reserve's boundary and the cameras, on a flat plane."""

import json
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from station.deployments import Position
from station.proposals import METRES_PER_DEGREE
from wildsign.errors import WildsignError

Line = NDArray[np.float64]  # rows of longitude and latitude

MAX_BYTES = 50_000_000
MAX_POINTS = 20_000  # finer than a screen shows
SIDE, MARGIN = 600, 40
LEAST_METRES = 500  # across, so that a lone camera has surroundings


def read_boundary(path: Path) -> list[Line]:
    if path.stat().st_size > MAX_BYTES:
        raise WildsignError(f"{path} is over the limit of 50 MB for a boundary: simplify it.")
    try:
        lines = [np.array([point[:2] for point in line], float) for line in _lines_in(json.loads(path.read_bytes()))]
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise WildsignError(f"{path} is not GeoJSON: export the boundary again in that format.") from None
    lines = [line for line in lines if len(line) > 1 and line.shape[1] == 2]
    if not lines:
        raise WildsignError(f"{path} holds no polygon or line: export the boundary again as GeoJSON.")
    if not all((np.abs(line) <= (360, 90)).all() for line in lines):
        raise WildsignError(f"{path} is not in longitude and latitude: export it again in WGS 84 (EPSG:4326).")
    step = sum(map(len, lines)) // MAX_POINTS + 1
    return [np.vstack([line[:-1:step], line[-1:]]) for line in lines if len(line) > step]


def _lines_in(node: dict[str, Any]) -> Iterator[list[list[float]]]:
    for child in (*node.get("features", ()), *node.get("geometries", ()), *filter(None, [node.get("geometry")])):
        yield from _lines_in(child)
    kind, found = node["type"], node.get("coordinates", [])
    if kind in ("Polygon", "MultiLineString"):
        yield from found
    elif kind == "MultiPolygon":
        yield from (ring for polygon in found for ring in polygon)
    elif kind == "LineString":
        yield found


class Map:
    """North is up, and all of it fits a square of SIDE."""

    def __init__(self, boundary: Sequence[Line], positions: Sequence[Position]) -> None:
        points = np.vstack([*boundary, np.reshape(positions, (-1, 2))[:, ::-1]])
        self._origin, self._squeeze = points[0], math.cos(math.radians(points[:, 1].mean()))
        metres = self._metres(points)
        self._middle = (metres.min(0) + metres.max(0)) / 2
        across = max(float(np.ptp(metres, axis=0).max()), LEAST_METRES)
        self._scale, self.side = (SIDE - 2 * MARGIN) / across, SIDE
        self.outlines = [" ".join(f"{x:.1f},{y:.1f}" for x, y in self._placed(line).tolist()) for line in boundary]
        power = 10 ** math.floor(math.log10(across / 3))
        bar = max(step * power for step in (1, 2, 5) if step * power <= across / 3)
        self.bar = round(bar * self._scale), f"{bar / 1000:g} km" if bar >= 1000 else f"{bar} m"

    def place(self, position: Position) -> list[float]:
        return [round(side, 1) for side in self._placed(np.array([position[::-1]]))[0].tolist()]

    def _metres(self, points: Line) -> Line:
        east, north = (points - self._origin).T
        return np.asarray(METRES_PER_DEGREE * np.column_stack([((east + 180) % 360 - 180) * self._squeeze, -north]))

    def _placed(self, points: Line) -> Line:
        return np.asarray(SIDE / 2 + (self._metres(points) - self._middle) * self._scale)
