"""A unit's settings. docs/unit.md describes each."""

from typing import Literal

from pydantic import Field, model_validator

from edge.backends import BackendName
from wildsign.messages import Latitude, Longitude, UnitName, Zone
from wildsign.settings import LinkSettings, SettingsPath


class UnitSettings(LinkSettings):
    unit: UnitName
    bundle: SettingsPath
    source: str = Field(repr=False)  # it may hold a camera's password
    state: SettingsPath
    backend: BackendName = "auto"
    timezone: Zone | None = None  # None: the computer's own
    latitude: Latitude | None = None
    longitude: Longitude | None = None
    acknowledged_by: Literal["station", "broker"] = "station"
    disk_quota_mb: float = Field(2000, gt=0)
    daily_budget_kb: float | None = Field(None, gt=0)
    health_minutes: float = Field(15, gt=0, le=1440)
    wake_minutes: float | None = Field(None, gt=0, le=10080)  # set in the low-power mode
    send_seconds: float = Field(120, gt=0)  # how long to go on sending before it exits

    @model_validator(mode="before")
    @classmethod
    def _camera_number_is_text(cls, values: dict[str, object]) -> dict[str, object]:
        return {**values, "source": str(values["source"])} if isinstance(values.get("source"), int) else values

    @model_validator(mode="after")
    def _position_is_whole(self) -> "UnitSettings":
        if (self.latitude is None) != (self.longitude is None):
            raise ValueError("latitude and longitude go together")
        return self
