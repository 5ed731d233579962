"""Species sets that arrive from the station."""

import logging
from pathlib import Path

from wildsign.bundle import Bundle
from wildsign.errors import WildsignError
from wildsign.species import SpeciesSet, announced_id, opened_update
from wildsign.storage import write_atomically

log = logging.getLogger(__name__)


class Updates:
    """An update is one file, replaced by a rename, so a power cut leaves the old set or the new one."""

    def __init__(self, bundle: Bundle, state: Path) -> None:
        self.bundle = bundle
        # Named for the bundle's own set, so that a newly copied bundle is not overridden by an old update.
        self._path = state / f"update-of-{bundle.species.id}.bin"
        self.species: SpeciesSet = bundle.species
        self.refused: str | None = None
        self.fault: str | None = None
        if self._path.exists():
            self._take(self._path.read_bytes(), store=False)

    def receive(self, payload: bytes) -> None:
        self._take(payload, store=True)

    def _take(self, payload: bytes, store: bool) -> None:
        try:
            species = opened_update(payload, self.bundle.model, self.bundle.species.id)
            if species is None:
                log.info("A lesson for another bundle was passed over.")
                return
            if store and species.id != self.species.id:
                write_atomically(self._path, payload)
                log.info("Now recognising: %s.", ", ".join(species.rules.names) or "no species")
        except (WildsignError, OSError) as error:
            self.refused = announced_id(payload) if store else None
            self.fault = f"An update was refused. {error}"
            log.warning("%s", self.fault)
        else:
            self.species, self.refused, self.fault = species, None, None
