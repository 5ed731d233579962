"""An MQTT connection that keeps coming back, and can say why it is down."""

import logging
import random
import secrets
import socket
import ssl
import struct
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode

from wildsign.errors import WildsignError
from wildsign.messages import utc
from wildsign.settings import LinkSettings

CONNECT_SECONDS = 20
LONGEST_RECONNECT_SECONDS = 120
STEADY_SECONDS = 2  # a connection that dies sooner counts as a failed attempt
MAX_QUEUED_MESSAGES = 1000
_CERTIFICATE_DATE_CODES = (9, 10)  # OpenSSL's "not yet valid" and "has expired"

log = logging.getLogger(__name__)


def back_off(failures: int, first: float, longest: float) -> float:
    """Seconds to wait. The jitter keeps a fleet from returning all at once."""
    return min(first * 2.0 ** min(failures, 30), longest) * random.uniform(0.75, 1.25)


class Link:
    """The broker is only a pipe: sessions are clean, and what must arrive is resent from the outbox.

    Each attempt gets a new client, so that paho never replays a message that broke the last connection.
    """

    def __init__(
        self,
        settings: LinkSettings,
        subscriptions: Sequence[str],
        on_message: Callable[[str, bytes, bool], None],
        on_connect: Callable[[], None] = lambda: None,
        on_delivered: Callable[[int], None] = lambda _: None,
        on_lost: Callable[[int], None] = lambda _: None,  # with the bytes that were published and never left
        will: tuple[str, bytes] | None = None,
    ) -> None:
        self._settings, self._subscriptions, self._will = settings, subscriptions, will
        self._on_message, self._on_connect, self._on_delivered = on_message, on_connect, on_delivered
        self._on_lost, self._published = on_lost, 0
        self._url = urlsplit(settings.broker)
        self._tls = _tls_context(settings)
        self._port = self._url.port or (8883 if self._tls else 1883)
        self._client: Client | None = None
        self._ended = threading.Event()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._keep_connected, name="link", daemon=True)
        self.address = f"{self._url.hostname}:{self._port}"
        self.connected = threading.Event()
        self.problem: str | None = None

    def start(self) -> None:
        self._thread.start()

    def publish(self, topic: str, payload: bytes, qos: int = 1, retain: bool = False) -> int | None:
        """Hand a message to the network thread. Returns its MQTT id, or None while the link is down."""
        client = self._client
        sent = client.publish(topic, payload, qos, retain) if client else None
        self._published += len(payload)
        return sent.mid if sent and sent.rc == MQTTErrorCode.MQTT_ERR_SUCCESS else None

    def close(self, farewell: tuple[str, bytes] | None = None) -> None:
        """Leave without the last will. `farewell` is retained in its place."""
        if farewell and (client := self._client):
            sent = client.publish(*farewell, qos=1, retain=True)
            if sent.rc == MQTTErrorCode.MQTT_ERR_SUCCESS:
                sent.wait_for_publish(5)
        self._closing.set()
        self._ended.set()
        self._thread.join(2)

    def _keep_connected(self) -> None:
        failures = 0
        while not self._closing.is_set():
            began = time.monotonic()
            try:
                problem, was_up = self._converse()
            except (OSError, ValueError) as error:
                problem, was_up = _explain(error), False
            if problem != self.problem and not self._closing.is_set():
                log.warning("No link to the broker at %s: %s", self.address, problem)
            self.problem = problem
            failures = 0 if was_up and time.monotonic() - began > STEADY_SECONDS else failures + 1
            self._closing.wait(back_off(failures, 0.1, LONGEST_RECONNECT_SECONDS))

    def _converse(self) -> tuple[str, bool]:
        """Hold one connection until it ends. Returns why it did, and whether it was ever up."""
        ended = self._ended = threading.Event()
        refusals: list[str] = []
        carried: list[int] = []  # when it was ready, and when it closed

        def on_connect(client: Client, _: Any, __: Any, reason: Any, ___: Any) -> None:
            if reason.is_failure:
                refusals.append(f"it refused these credentials ({reason}); check them")
                return
            client.subscribe([(name, 1) for name in self._subscriptions])

        def on_subscribe(client: Client, *_: Any) -> None:
            log.info("Connected to the broker at %s.", self.address)
            carried.append(_bytes_carried(client.socket()))
            self._client, self.problem, self._published = client, None, 0
            self._on_connect()
            self.connected.set()

        client = self._new_client()
        client.on_connect, client.on_subscribe = on_connect, on_subscribe
        client.on_socket_close = lambda _, __, connection: carried.append(_bytes_carried(connection))
        client.on_disconnect = lambda *_: ended.set()
        client.connect(str(self._url.hostname), self._port, self._settings.keepalive)
        client.loop_start()
        if not self._closing.is_set() and not ended.wait(CONNECT_SECONDS) and self.connected.is_set():
            ended.wait()
        was_up, self._client = self.connected.is_set(), None
        self.connected.clear()
        client.disconnect()
        with suppress(AttributeError):  # paho's thread forgets itself if it ends just as it is joined
            client.loop_stop()
        if was_up:
            self._on_lost(self._published - (carried[1] - carried[0]) if len(carried) == 2 and all(carried) else 0)
        if refusals or was_up:
            return next(iter(refusals), "the connection dropped"), was_up
        if not ended.is_set():
            return "it accepted the connection and never answered", False
        if self._tls:
            return "it hung up; our certificate may be missing, revoked or from another authority", False
        return "it hung up; if it expects TLS, use mqtts://", False

    def _new_client(self) -> Client:
        # A random id, because two clients that share one evict each other.
        client = Client(CallbackAPIVersion.VERSION2, f"ws{secrets.token_hex(8)}", reconnect_on_failure=False)
        client.connect_timeout = CONNECT_SECONDS
        client.max_queued_messages_set(MAX_QUEUED_MESSAGES)
        client.suppress_exceptions = True  # else one failed callback silently ends the network thread
        client.on_message = lambda _, __, message: self._on_message(
            message.topic, bytes(message.payload), message.retain
        )
        client.on_publish = lambda _, __, message_id, *___: self._on_delivered(message_id)
        client.on_socket_open = _send_promptly
        if self._url.username:
            client.username_pw_set(unquote(self._url.username), unquote(self._url.password or ""))
        if self._tls:
            client.tls_set_context(self._tls)
        if self._will:
            client.will_set(*self._will, qos=1, retain=True)
        return client


def _send_promptly(_: Client, __: Any, connection: Any) -> None:
    # Nagle's algorithm would hold a small message back for 40 ms or more.
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def _bytes_carried(connection: Any) -> int:
    """Those that the other end has acknowledged, from Linux's tcp_info. 0 if it is not known."""
    with suppress(AttributeError, OSError, struct.error):
        return int(struct.unpack_from("Q", connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 128), 120)[0])
    return 0


def _tls_context(settings: LinkSettings) -> ssl.SSLContext | None:
    files = [path for path in (settings.authority, settings.certificate, settings.key) if path]
    if not settings.broker.startswith("mqtts"):
        if files:
            raise WildsignError("Certificates are set, but the broker's URL is not encrypted: use mqtts://.")
        return None
    try:
        context = ssl.create_default_context(cafile=settings.authority)
        if settings.certificate:
            context.load_cert_chain(settings.certificate, settings.key)
    except OSError as error:
        raise WildsignError(
            f"The credentials in {', '.join(map(str, files))} cannot be loaded ({error}): copy them again."
        ) from None
    return context


def _explain(error: Exception) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        if error.verify_code in _CERTIFICATE_DATE_CODES:
            return (
                f"its {error.verify_message}, by this clock, which says {utc(time.time()):%Y-%m-%d}; "
                "set the clock, or provision again"
            )
        return f"its certificate is not trusted ({error.verify_message}); check `authority` and the host name"
    if isinstance(error, ssl.SSLError):
        return f"TLS failed ({error.reason}); check that the port expects TLS, and our certificate"
    return f"{getattr(error, 'strerror', None) or error}; check the address, and that the broker runs"
