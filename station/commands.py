"""The station's commands. Each imports what it needs when it runs, which keeps `--help` quick."""

from enum import Enum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wildsign.errors import WildsignError
from wildsign.options import BrokerOption, ConfigOption, StateOption

StationState = Annotated[Path, Option(help="The station's folder.")]


class Report(str, Enum):
    csv = "csv"
    events = "events"
    history = "history"
    camtrap_dp = "camtrap-dp"


def station(
    config: ConfigOption = None,
    broker: BrokerOption = None,
    state: StateOption = None,
    listen: Annotated[str | None, Option(help="HOST:PORT for the pages.", show_default="127.0.0.1:8750")] = None,
    bundle: Annotated[Path | None, Option(help="The units' bundle, so that they can be taught from here.")] = None,
) -> None:
    """Be the base station: store alerts, acknowledge them and show them."""
    from station.run import run_station
    from station.settings import StationSettings
    from wildsign.service import stop_on_signals
    from wildsign.settings import load_settings

    settings = load_settings(StationSettings, config, broker=broker, state=state, listen=listen, bundle=bundle)
    run_station(settings, stop_on_signals())


def report(
    out: Annotated[Path, Option(help="A file, or a folder for camtrap-dp.")],
    state: StateOption = None,
    format: Annotated[
        Report, Option(help="events gives rates per 100 trap-nights, and history a table for unmarked.")
    ] = Report.csv,
    species: Annotated[str, Option(help="The one that a history is of.")] = "",
    occasion_days: Annotated[int, Option(min=1, max=366, help="The length of a history's occasions.")] = 7,
    config: Annotated[Path | None, Option(help="The station's settings, for its project and scientific names.")] = None,
) -> None:
    """Write the sightings for analysis."""
    from station.outlets.exports import write_report
    from station.settings import StationSettings
    from wildsign.settings import load_settings

    settings = load_settings(StationSettings, config, state=state, broker="unused")
    note = write_report(settings.state, format.value, out, settings.project, species, occasion_days)
    print(f"The report is in {out}. {note}".strip())


def backup(state: StationState, out: Annotated[Path, Option(help="The file to write.")]) -> None:
    """Copy all of the station's data into one file, even while it runs."""
    from station.store.database import back_up

    back_up(state, out)
    print(f"The backup is in {out}.")


def restore(backup: Annotated[Path, Argument(help="A file from `wildsign backup`.")], state: StationState) -> None:
    """Make a new station folder from a backup."""
    from station.store.database import restore_from

    restore_from(backup, state)
    print(f"Restored. Start the station with --state {state}. Units will send again what it lacks.")
    print("What people entered after the backup is not in it, and what they deleted after it is back.")


def provision(
    fleet: Annotated[Path, Argument(help="The folder with the fleet's credentials.")],
    host: Annotated[list[str] | None, Option(help="The broker's name or address. It starts a new fleet.")] = None,
    port: Annotated[int, Option(min=1, max=65535, help="The broker's port, for a new fleet.")] = 8883,
    unit: Annotated[str | None, Option(help="Add a unit with this name.")] = None,
    latitude: Annotated[float | None, Option(help="The unit's, in decimal degrees.")] = None,
    longitude: Annotated[float | None, Option(help="The unit's, in decimal degrees.")] = None,
    timezone: Annotated[str | None, Option(help="The unit's, such as Africa/Nairobi.")] = None,
    revoke: Annotated[str | None, Option(help="Shut out a lost or stolen unit.")] = None,
) -> None:
    """Make credentials for the broker, the station and each unit."""
    from station.provision import Authority

    if not (host or unit or revoke):
        raise WildsignError("Give --host to start a fleet, --unit to add a unit, or --revoke to shut one out.")
    authority = Authority.create(fleet, host, port) if host else Authority(fleet)
    if host:
        print(f"Start the broker:   mosquitto -c {fleet / 'broker' / 'mosquitto.conf'}")
        print(f"Start the station:  wildsign station --config {fleet / 'station' / 'station.toml'}")
    if revoke:
        authority.revoke(revoke)
        print(f"{revoke} is revoked. Restart the broker, which also ends its present connection.")
    if unit:
        folder = authority.add_unit(unit=unit, latitude=latitude, longitude=longitude, timezone=timezone)
        print(f"Copy {folder} to the unit. It holds that unit's secret key.")
