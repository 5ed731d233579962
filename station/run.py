"""Run the station: the receiver, the pages and the chores."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

from waitress.server import create_server

from station import fleet
from station.chores import expire_pictures, start_chore
from station.outlets.notices import check_rules, queue_silences, send_due, verdict_text
from station.receiver import Receiver
from station.settings import StationSettings
from station.store.database import connect
from station.teaching.lessons import Teacher
from station.web import MAX_REQUEST_BYTES, create_app
from station.web.context import Station
from wildsign.bundle import load_bundle
from wildsign.errors import WildsignError
from wildsign.messages import Alert
from wildsign.service import notify_systemd, sole_use_of

log = logging.getLogger(__name__)

# A proxy on this computer says whose request it passes on, so that strangers do not count as local.
# Not X-Forwarded-Host, which another site's script could set to pass as localhost.
_PROXY: dict[str, Any] = {"trusted_proxy": "127.0.0.1", "trusted_proxy_headers": "x-forwarded-for"}


def print_alert(alert: Alert) -> None:
    verdict = verdict_text(alert.outcome, alert.species, alert.nearest) if alert.outcome != "empty" else "withdrawn"
    typicality = f" (typicality {alert.typicality:.0%})" if alert.species and alert.typicality is not None else ""
    verdict = f"{alert.count} x {verdict}" if (alert.count or 0) > 1 else verdict
    print(f"{alert.time.isoformat()}  {alert.unit}  {verdict}{typicality}", flush=True)


def run_station(
    settings: StationSettings,
    stop: threading.Event,
    on_verdict: Callable[[Alert], None] = print_alert,
    on_ready: Callable[[str], None] = lambda _: None,
) -> None:
    check_rules(settings.notify)
    bundle = load_bundle(settings.bundle) if settings.bundle else None
    with sole_use_of(settings.state), closing(connect(settings.state, create=True)) as database:
        receiver = Receiver(settings, database, on_verdict)
        station = Station(settings, receiver, Teacher(bundle, database) if bundle else None)
        app = create_app(station)
        host, port = settings.address
        try:
            server: Any = create_server(app, host=host, port=port, max_request_body_size=MAX_REQUEST_BYTES, **_PROXY)
        except (OSError, ValueError) as error:
            raise WildsignError(
                f"The station cannot listen on {settings.listen} ({error}): choose another --listen."
            ) from None
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # a page of pictures always queues
        threading.Thread(target=server.run, name="web", daemon=True).start()
        _start_chores(station, stop)
        receiver.link.start()
        url = f"http://{settings.listen.rpartition(':')[0]}:{getattr(server, 'effective_port', port)}/"
        log.info("The station's pages are at %s", url)
        notify_systemd("READY=1")
        on_ready(url)
        with closing(receiver.link):
            receiver.serve(stop)


def _start_chores(station: Station, stop: threading.Event) -> None:
    settings, start = station.settings, partial(start_chore, state=station.settings.state, stop=stop)
    if rules := settings.notify:
        start("Notifications", lambda database: send_due(database, rules, time.time()), 1)
        # After the station's own absence every unit looks silent, so each gets time to speak first.
        start(
            "Silences", lambda database: queue_silences(database, rules, time.time()), 30, first_in=fleet.GRACE_SECONDS
        )
    if station.inbox:
        start("Suggestions", station.inbox.look_at_new_pictures, 2)
    if settings.people_picture_days is not None:
        start("Expiries", partial(expire_pictures, days=settings.people_picture_days), 600)
