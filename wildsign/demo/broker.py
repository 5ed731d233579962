"""A small MQTT broker inside this process, on loopback only."""

import asyncio
import logging
import socket
import threading

from amqtt.broker import Broker


def start_broker() -> str:
    """Returns its URL. It runs until the process ends."""
    logging.getLogger("amqtt").setLevel(logging.CRITICAL)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    config = {
        "listeners": {"default": {"type": "tcp", "bind": address}},
        "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
    }

    async def start() -> object:
        broker = Broker(config)
        await broker.start()
        return broker

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="broker", daemon=True).start()
    asyncio.run_coroutine_threadsafe(start(), loop).result()
    return f"mqtt://{address}"
