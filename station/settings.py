"""The station's settings. docs/station.md describes each."""

import hashlib
import ipaddress
from typing import Literal
from urllib.parse import urlsplit

from pydantic import Field, model_validator

from wildsign.labels import label_key
from wildsign.settings import LinkSettings, Section, SettingsPath

LEAST_PASSWORD_LENGTH = 12
EXAMPLE_PASSWORDS = ("at least twelve characters",)


class EarthRanger(Section):
    site: str = Field(pattern=r"^https://[^/\s]+|^http://(127\.0\.0\.1|localhost)(:\d+)?/?$")  # its token is a secret
    token: str = Field(min_length=1, repr=False)
    event_type: str = "wildlife_sighting_rep"

    @property
    def key(self) -> str:
        """Without the token, so that a new one sends what is waiting."""
        return digest(f"{self.site} {self.event_type}")


class Rule(Section):
    """Whom to notify, and of what. An empty list of species or units means any."""

    urls: list[str] = Field([], repr=False)
    earthranger: EarthRanger | None = None
    outcomes: list[Literal["known", "unknown", "person", "vehicle", "unusable"]] = [
        "known",
        "unknown",
        "person",
        "vehicle",
    ]
    species: list[str] = []
    units: list[str] = []
    cooldown_minutes: float = Field(30, ge=0)
    pictures: bool = False
    silent_units: bool = True

    @property
    def key(self) -> str:
        return digest(self.model_dump_json())

    @model_validator(mode="after")
    def _reaches_someone(self) -> "Rule":
        if not (self.urls or self.earthranger):
            raise ValueError("a rule needs `urls` or `earthranger`")
        return self

    def covers_unit(self, unit: str) -> bool:
        return not self.units or unit.casefold() in map(str.casefold, self.units)

    def covers(self, unit: str, outcome: str, species: str | None) -> bool:
        named = label_key(species or "") in map(label_key, self.species)
        asked_apart = outcome != "known" and "outcomes" in self.model_fields_set
        return self.covers_unit(unit) and outcome in self.outcomes and (not self.species or named or asked_apart)


def digest(text: str) -> str:
    """Stands for a rule or a URL in the database, which must not hold their secrets."""
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Project(Section):
    title: str = "Wildsign sightings"
    contact: str = "Wildsign station"
    sampling_design: Literal[
        "simpleRandom", "systematicRandom", "clusteredRandom", "experimental", "targeted", "opportunistic"
    ] = "opportunistic"
    scientific_names: dict[str, str] = {}


class StationSettings(LinkSettings):
    state: SettingsPath
    listen: str = "127.0.0.1:8750"
    password: str | None = Field(None, min_length=LEAST_PASSWORD_LENGTH, repr=False)
    bundle: SettingsPath | None = None  # to teach from
    boundary: SettingsPath | None = None  # GeoJSON, for the map
    people_picture_days: float | None = Field(None, ge=0, le=36500)
    notify: list[Rule] = []
    project: Project = Project()

    @property
    def address(self) -> tuple[str, int]:
        parts = urlsplit(f"//{self.listen}")
        if not parts.hostname or parts.port is None:
            raise ValueError("listen must look like 127.0.0.1:8750")
        return parts.hostname, parts.port

    @model_validator(mode="after")
    def _others_need_a_password(self) -> "StationSettings":
        if label_key(self.password or "") in EXAMPLE_PASSWORDS:
            raise ValueError("That password is an example from the manual, which anyone can read: choose your own")
        if not is_loopback(self.address[0]) and not self.password:
            raise ValueError("Other computers could reach that address, so set `password` in the --config file")
        return self
