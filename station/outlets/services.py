"""Apprise's services, one recipient at a time: it tells only whether all of a URL's were reached."""

import logging
import tempfile
from pathlib import Path
from typing import Any

import apprise

# Where Apprise's plug-ins keep a URL's recipients.
_RECIPIENT_LISTS = ("targets", "topics", "channels", "rooms", "users", "groups", "devices")

log = logging.getLogger(__name__)


def problem_with(url: str) -> str | None:
    if not (services := _services(url)):
        return "that Apprise does not know: correct it"
    if any(len(service) > 1 for service in services):
        return "with several recipients that cannot be retried apart: write a URL for each"
    return None


def _services(url: str) -> list[Any]:
    services = []
    for index, whole in enumerate(apprise.Apprise(url)):
        lists = {
            name: list(found)
            for name in _RECIPIENT_LISTS
            if isinstance(found := getattr(whole, name, None), list | set)
        }
        recipients = [(name, one) for name, some in lists.items() for one in sorted(some, key=str)]
        for chosen, recipient in recipients if len(whole) > 1 else ():
            services.append(apprise.Apprise(url)[index])
            for name in lists:
                vars(services[-1])[name] = [recipient] if name == chosen else []
        services += [whole] if len(whole) == 1 or not recipients else []
    return services


def deliver(url: str, title: str, body: str, jpeg: bytes | None, reached: set[int]) -> bool:
    """To those not yet `reached`, which it adds to. Says whether that is now all."""
    services = _services(url)
    with tempfile.TemporaryDirectory() as folder:
        picture = Path(folder, "sighting.jpg")
        picture.write_bytes(jpeg or b"")
        for number, service in enumerate(services):
            # Some refuse any attachment, and the text matters more.
            for attach in [str(picture), None] if jpeg else [None]:
                if number not in reached and apprise.Apprise(service).notify(
                    body, title, body_format=apprise.NotifyFormat.TEXT, attach=attach
                ):
                    reached.add(number)
                    if jpeg and not attach:
                        log.warning("%s:// took a notification only without its picture.", url.partition(":")[0])
    if len(reached) < len(services):
        log.warning("A notification to %s:// failed, and will be tried again.", url.partition(":")[0])
    return len(reached) >= len(services)
