"""Keeps strangers, and other sites in the user's browser, out of the station's pages."""

import hashlib
import hmac
import threading
import time
from urllib.parse import urlsplit

from flask import Flask, Response, abort, request

from station.settings import is_loopback

WRONG_PASSWORDS_PER_MINUTE = 10
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; form-action 'self'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


def guard(app: Flask, password: str | None) -> None:
    failures: dict[tuple[str | None, bytes], float] = {}  # each guess once: an open tab repeats the old password
    lock = threading.Lock()

    def password_is_right(expected: str) -> bool:
        if request.authorization is None:
            return False
        given = (request.authorization.password or "").encode()
        with lock:
            for old in [guess for guess, at in failures.items() if time.monotonic() - at >= 60]:
                del failures[old]
            if sum(address == request.remote_addr for address, _ in failures) >= WRONG_PASSWORDS_PER_MINUTE:
                abort(429, "Too many wrong passwords: wait a minute.")
            right = hmac.compare_digest(given, expected.encode())
            if not right:
                failures[request.remote_addr, hashlib.sha256(given).digest()] = time.monotonic()
        return right

    @app.before_request
    def admit() -> Response | None:
        if password:
            if not password_is_right(password):
                return Response("This station needs its password.", 401, {"WWW-Authenticate": 'Basic realm="Wildsign"'})
        # Another site can point its own name at this computer, and its scripts would then count as ours.
        elif not all(map(is_loopback, (urlsplit(f"//{request.host}").hostname or "", request.remote_addr or ""))):
            return Response("Open the station as localhost, or give it a password.", 403)
        # Over TLS the browser says where a request comes from, which holds whatever a proxy does to the host's name.
        site, origin = request.headers.get("Sec-Fetch-Site"), request.headers.get("Origin")
        foreign = site not in ("none", "same-origin") if site else origin and origin.partition("://")[2] != request.host
        followed_a_link = request.method == "GET" and request.headers.get("Sec-Fetch-Dest") == "document"
        if foreign and not (followed_a_link and request.endpoint != "season.download"):
            return Response("Other sites may not use this station.", 403)
        return None

    @app.errorhandler(429)
    def slow_down(error: Exception) -> Response:
        return Response(getattr(error, "description", ""), 429)  # not a page, whose warnings are not for strangers

    @app.after_request
    def restrict(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response
