"""Keeps strangers, and other sites in the user's browser, out of the station's pages."""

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
    failures: list[tuple[float, str | None]] = []
    lock = threading.Lock()

    def password_is_right(expected: str) -> bool:
        if request.authorization is None:
            return False
        with lock:
            failures[:] = [(at, address) for at, address in failures if time.monotonic() - at < 60]
            if sum(address == request.remote_addr for _, address in failures) >= WRONG_PASSWORDS_PER_MINUTE:
                abort(429, "Too many wrong passwords: wait a minute.")
            right = hmac.compare_digest((request.authorization.password or "").encode(), expected.encode())
            if not right:
                failures.append((time.monotonic(), request.remote_addr))
        return right

    @app.before_request
    def admit() -> Response | None:
        if password:
            if not password_is_right(password):
                return Response("This station needs its password.", 401, {"WWW-Authenticate": 'Basic realm="Wildsign"'})
        # Another site can point its own name at this computer, and its scripts would then count as ours.
        elif not is_loopback(urlsplit(f"//{request.host}").hostname or ""):
            abort(403, "Open the station as localhost, or give it a password.")
        origin = request.headers.get("Origin")
        foreign = request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
        foreign |= origin is not None and origin.partition("://")[2] != request.host
        followed_a_link = request.method == "GET" and request.headers.get("Sec-Fetch-Dest") == "document"
        if foreign and not (followed_a_link and request.endpoint != "pages.download"):
            abort(403, "Other sites may not use this station.")
        return None

    @app.after_request
    def restrict(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response
