"""Check one unit from lens to station. Each failure says what to do."""

import statistics
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from edge import board
from edge.backends import is_jetson
from edge.clock import Clock
from edge.comparison import compare_with_cpu
from edge.settings import UnitSettings
from edge.sources.camera import STALL_SECONDS, Camera, is_live
from edge.sources.card import first_frame
from edge.vision.recogniser import Recogniser
from edge.vision.thumbnails import is_blind, thumbnail_of
from wildsign.bundle import load_bundle
from wildsign.errors import WildsignError, first_line
from wildsign.images import DamagedPhotoError, Pixels, to_jpeg
from wildsign.link import CONNECT_SECONDS, Link
from wildsign.listings import read_unlabelled
from wildsign.messages import PLAUSIBLE_SINCE, Acks, Alert, decode, topic
from wildsign.model import blank_inputs
from wildsign.storage import write_atomically

LEAST_FREE_MEGABYTES = 200
ACK_SECONDS = 10


class Finding(NamedTuple):
    check: str
    passed: bool
    text: str

    def __str__(self) -> str:
        return f"{'ok' if self.passed else 'FAILED':7}{self.check:12} {self.text}".rstrip()


def examine(settings: UnitSettings) -> Iterator[Finding]:
    frames: list[Pixels] = []  # from the camera, for the engines
    checks: dict[str, Callable[[], str]] = {
        "disk": lambda: _disk(settings),
        "clock": lambda: _clock(settings),
        "camera": lambda: _camera(settings, frames),
        "bundle": lambda: _bundle(settings),
        "engine": lambda: _engine(settings, frames),
    }
    for name, check in checks.items():
        try:
            yield Finding(name, True, check())
        except (WildsignError, DamagedPhotoError) as error:
            yield Finding(name, False, str(error))
        except OSError as error:
            yield Finding(name, False, f"{error}: check the path and its permissions.")
        except ImportError as error:
            yield Finding(name, False, f"{first_line(error)}: run the installer again, or pip install '.[cpu]'.")
        except Exception as error:  # a library's own, which must not cost the report
            yield Finding(name, False, f"{type(error).__name__}: {first_line(error)}")
    try:
        yield from _link(settings)
    except WildsignError as error:
        yield Finding("certificate", False, str(error))


def _disk(settings: UnitSettings) -> str:
    settings.state.mkdir(parents=True, exist_ok=True, mode=0o700)
    free = board.free_megabytes(settings.state)
    if free < LEAST_FREE_MEGABYTES:
        raise WildsignError(f"Only {free} MB are free at {settings.state}: clear space, or move `state`.")
    return f"{free} MB free."


def _clock(settings: UnitSettings) -> str:
    now = f"{Clock(settings.timezone).stamp()['time']:%Y-%m-%d %H:%M %z}"
    if time.time() < PLAUSIBLE_SINCE:
        raise WildsignError(f"It says {now}: set it with timedatectl, and fit a battery for the real-time clock.")
    return f"{now}. Compare it with your watch."


def _camera(settings: UnitSettings, frames: list[Pixels]) -> str:
    frame, saved = _one_frame(settings), settings.state / "test-frame.jpg"
    write_atomically(saved, to_jpeg(frame))
    if is_blind(thumbnail_of(frame)):
        raise WildsignError(f"The frame in {saved} shows nothing: uncover the lens, or light the scene.")
    frames.append(frame)
    return f"{frame.shape[1]} x {frame.shape[0]}. Check the aim in {saved}."


def _one_frame(settings: UnitSettings) -> Pixels:
    path = Path(settings.source)
    if is_live(settings.source):
        with closing(Camera(settings.source)) as camera:
            newest = camera.next_frame(STALL_SECONDS + 0.5)
            fault = camera.fault
        if newest is None:
            check = (
                "Enable its connector with jetson-io"
                if settings.source.startswith("csi:")
                else "Check its address and password"
            )
            raise WildsignError(f"{fault} {check}, check its cable, and stop the service if it holds it.")
        return newest[1]
    (latest,) = deque(read_unlabelled(path), maxlen=1)
    return first_frame(latest[-1])


def _bundle(settings: UnitSettings) -> str:
    bundle = load_bundle(settings.bundle)
    return f"{bundle.model.name}, knowing {', '.join(bundle.species.rules.names) or 'no species yet'}."


def _engine(settings: UnitSettings, frames: Sequence[Pixels]) -> str:
    bundle = load_bundle(settings.bundle)
    with closing(Recogniser(bundle.model, bundle.species, settings.backend)) as recogniser:
        speeds = speeds_of(recogniser)
        comparisons = [
            compare_with_cpu(network, graph, frames)
            for graph, network in zip(bundle.model.graphs, recogniser.networks, strict=True)
            if not network.name.startswith("cpu")
        ]
    text = " ".join([f"With {bundle.model.name}, {speeds}.", *(one.text for one in comparisons), *recogniser.faults])
    if is_jetson() and recogniser.backend_name.startswith("cpu") and settings.backend != "cpu":
        raise WildsignError(f"This Jetson is using its CPU. {text}")
    if any(one.agrees is False for one in comparisons):
        raise WildsignError(f'{text} Set `backend = "cpu"` for now, and send us the report.')
    return text


def speeds_of(recogniser: Recogniser) -> str:
    """Each network's back end, and its median time for one pass."""
    speeds = []
    for graph, network in zip(recogniser.model.graphs, recogniser.networks, strict=True):
        blank, times = blank_inputs(network.inputs), []
        for sample in [*graph.samples] * 3:
            network.run({**blank, "image": sample[None]})
            times.append(1000 * (network.latency or 0))
        speeds.append(f"the {graph.role} on {network.name} takes {statistics.median(times):.1f} ms")
    return ", ".join(speeds)


def _link(settings: UnitSettings) -> Iterator[Finding]:
    alert = Alert.for_test(settings.unit, str(uuid.uuid4()), Clock(settings.timezone).stamp())
    answered = threading.Event()

    def on_message(_: str, payload: bytes, __: bool) -> None:
        with suppress(WildsignError):
            if any(receipt.id == alert.id for receipt in decode(Acks, payload).stored):
                answered.set()

    by_broker = settings.acknowledged_by == "broker"
    link = Link(
        settings,
        [topic(settings.unit, "acks")],
        on_message,
        on_delivered=lambda _: answered.set() if by_broker else None,
    )
    link.start()
    with closing(link):
        deadline = time.monotonic() + 2 * CONNECT_SECONDS
        while not link.connected.wait(0.1):
            if link.problem or time.monotonic() > deadline:
                problem = link.problem or "no answer"
                yield Finding(
                    "certificate" if "certificate" in problem else "broker", False, f"{link.address}: {problem}."
                )
                return
        yield Finding("broker", True, f"Connected to {link.address}.")
        secure = settings.broker.startswith("mqtts")
        yield Finding("certificate", True, "Verified." if secure else "None: `wildsign provision` encrypts the link.")
        link.publish(topic(settings.unit, "alerts"), alert.encode())
        if answered.wait(ACK_SECONDS):
            yield Finding("test alert", True, f"Acknowledged by the {settings.acknowledged_by}, and not counted.")
        else:
            remedy = f"start `wildsign station` on this broker, and check that the certificate is {settings.unit}'s"
            yield Finding("test alert", False, f"Not acknowledged: {remedy}.")
