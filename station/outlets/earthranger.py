"""Sightings as EarthRanger events. A sighting is one event, whose title and picture may follow later."""

import asyncio
import logging
import tempfile
from pathlib import Path

from station.clocks import local_time
from station.deployments import deployments
from station.settings import EarthRanger
from station.store import notices
from station.store.database import Database, Row
from station.store.deployments import Camera
from wildsign.errors import first_line

log = logging.getLogger(__name__)


def deliver(database: Database, settings: EarthRanger, title: str, sighting: Row, jpeg: bytes | None) -> bool:
    try:
        asyncio.run(_send(database, settings, title, sighting, jpeg))
    except Exception as error:  # the client lets its HTTP library's errors through
        log.warning("EarthRanger did not take an event (%s). It will be tried again.", first_line(error))
        return False
    return True


async def _send(database: Database, settings: EarthRanger, title: str, sighting: Row, jpeg: bytes | None) -> None:
    from erclient import AsyncERClient  # the plain client has no time limit

    sent = notices.ranger_event(database, settings.key, sighting["id"])
    async with AsyncERClient(
        service_root=settings.site, token=settings.token, discovery=False, max_http_retries=0
    ) as client:
        if sent:
            event = sent["event"]
            await client.patch_event(event, {"title": title})
        else:
            event = (
                await client.post_report(
                    {**_where_and_when(database, sighting), "event_type": settings.event_type, "title": title}
                )
            )["id"]
            notices.put_ranger_event(database, settings.key, sighting["id"], event, pictured=False)
        if jpeg and not (sent and sent["pictured"]):
            with tempfile.TemporaryDirectory() as folder:
                (picture := Path(folder, "sighting.jpg")).write_bytes(jpeg)
                await client.post_event_file(event, str(picture))
            notices.put_ranger_event(database, settings.key, sighting["id"], event, pictured=True)


def _where_and_when(database: Database, sighting: Row) -> dict[str, object]:
    places = deployments(database, Camera(sighting["unit"], sighting["camera"]))
    position = next((place for place in places if place.number == sighting["deployment"]), places[-1]).position
    location = {"location": {"latitude": position[0], "longitude": position[1]}} if position else {}
    return {**location, "time": local_time(sighting["at"], sighting["utc_offset"]).isoformat()}
