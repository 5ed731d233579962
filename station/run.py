"""Run the station: the receiver, the pages and the notifications."""

import logging
import threading
from collections.abc import Callable
from contextlib import closing
from typing import Any

from waitress.server import create_server

from station.context import Station
from station.database import connect
from station.lessons import Lessons
from station.notices import check_rules, keep_notifying
from station.receiver import Receiver
from station.settings import StationSettings
from station.sightings import verdict_text
from station.web import MAX_REQUEST_BYTES, create_app
from wildsign.bundle import load_bundle
from wildsign.errors import WildsignError
from wildsign.messages import Alert
from wildsign.service import notify_systemd, sole_use_of

log = logging.getLogger(__name__)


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
        app = create_app(Station(settings, Lessons(bundle, database) if bundle else None, receiver.link))
        host, port = settings.address
        try:
            server: Any = create_server(app, host=host, port=port, max_request_body_size=MAX_REQUEST_BYTES)
        except (OSError, ValueError) as error:
            raise WildsignError(
                f"The station cannot listen on {settings.listen} ({error}): choose another --listen."
            ) from None
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # a page of pictures always queues
        threading.Thread(target=server.run, name="web", daemon=True).start()
        if settings.notify:
            threading.Thread(target=keep_notifying, args=(settings, stop), name="notices", daemon=True).start()
        receiver.link.start()
        url = f"http://{settings.listen.rpartition(':')[0]}:{getattr(server, 'effective_port', port)}/"
        log.info("The station's pages are at %s", url)
        notify_systemd("READY=1")
        on_ready(url)
        with closing(receiver.link):
            receiver.serve(stop)
