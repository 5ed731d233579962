"""Unknown animals in groups that look alike, each with the names that it may have."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from calibration.names.namer import Namer, likeliest
from calibration.teaching import group_alike
from station.store import lessons, reviews, sightings
from station.store.database import Database, Row
from station.teaching.lessons import Teacher
from wildsign.bundle import NAMES
from wildsign.images import DamagedPhotoError, read_image

INBOX_LIMIT = 500  # the newest unknowns; older ones move up as these are named
PICTURES_AT_ONCE = 8
SUGGESTIONS = 3


@dataclass(frozen=True)
class Group:
    visits: list[Row]
    suggestions: list[str]

    @property
    def units(self) -> int:
        return len({visit["unit"] for visit in self.visits})


class Inbox:
    def __init__(self, teacher: Teacher) -> None:
        self._teacher, manifest = teacher, teacher.bundle.manifest
        self._names, self._list_id = manifest.site_species, manifest.sha256.get(NAMES, "")

    def groups(self, database: Database) -> tuple[list[Group], list[Row]]:
        """The largest first, and the visits that have no features from this encoder."""
        rows = self._unknowns(database)
        features = [self._teacher.features_in(row["payload"]) for row in rows]
        numbers = group_alike(self._teacher.bundle.species, np.array([one for one in features if one is not None]))
        usable = (row for row, one in zip(rows, features, strict=True) if one is not None)
        members = defaultdict(list)
        for row, number in zip(usable, numbers, strict=True):
            members[number].append(row)
        renames = reviews.renames(database)
        groups = [
            Group(visits, [*dict.fromkeys(renames.get(name, name) for name in self._suggest(visits))])
            for visits in sorted(members.values(), key=lambda visits: -len(visits))
        ]
        return groups, [row for row, one in zip(rows, features, strict=True) if one is None]

    def _suggest(self, visits: list[Row]) -> list[str]:
        """From the site's list. Without one, the known species that they are nearest to."""
        if not self._names:
            nearest = Counter(visit["nearest"] for visit in visits if visit["nearest"])
            return [name for name, _ in nearest.most_common(SUGGESTIONS)]
        cosines = [np.frombuffer(visit["cosines"], np.float32) for visit in visits if visit["cosines"]]
        return likeliest(self._names, np.stack(cosines), SUGGESTIONS) if cosines else []

    def look_at_new_pictures(self, database: Database) -> None:
        """Too slow for a page, so it is done as they come."""
        if not self._names:
            return
        new = [row for row in self._unknowns(database) if row["pictured"] and row["cosines"] is None]
        for row in new[:PICTURES_AT_ONCE]:
            try:
                cosines = self._namer.cosines(
                    read_image(sightings.picture_of(database, row["id"]) or b"", 224)
                ).tobytes()
            except DamagedPhotoError:
                cosines = b""
            with database:
                lessons.put_likeness(database, row["id"], self._list_id, cosines)

    @cached_property
    def _namer(self) -> Namer:
        site = self._teacher.bundle.site_list()
        assert site
        return Namer(site)

    def _unknowns(self, database: Database) -> list[Row]:
        return lessons.unknowns(database, self._teacher.encoder, self._list_id, INBOX_LIMIT)
