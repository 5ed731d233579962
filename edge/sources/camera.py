"""A live camera. A thread drains it all the time, so the frame handed out is always the newest."""

import os
import re
import sys
import threading
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from edge.backends import is_jetson
from edge.clock import uptime
from edge.sources.stream import FRAME_SECONDS
from edge.vision.thumbnails import BLIND_RANGE
from wildsign.errors import WildsignError
from wildsign.images import Pixels
from wildsign.link import back_off

OPEN_MILLISECONDS = 10_000
READ_MILLISECONDS = 3000  # FFmpeg waits this out up to three times before it gives up
STALL_SECONDS = 12.0
WEDGED_SECONDS = 120.0
CSI_PATIENCE_SECONDS = 600.0  # then the service restarts, and NVIDIA's camera daemon with it
FULL_HD = 1920, 1080
VIDEO_DEVICES = Path("/sys/class/video4linux")
_OPENCV = tuple(int(part) for part in cv2.__version__.split(".")[:2])
_JETSON_TAIL = (
    f"videorate drop-only=true max-rate={round(1 / FRAME_SECONDS)}"  # before anything is converted
    " ! nvvidconv ! video/x-raw,format=BGRx ! videoconvert ! video/x-raw,format=BGR"
    " ! appsink max-buffers=1 drop=true sync=false"
)


class Route(NamedTuple):
    """One way to open a camera. The back end is always named: OpenCV's own search prints passwords."""

    target: str | int
    api: int


def is_live(source: str) -> bool:
    on_disk = os.path.isdir(source) or os.path.isfile(source)  # noqa: PTH112, PTH113  # Path's raise on a long pipeline
    return not on_disk and bool(re.fullmatch(r"\d+|csi:\d+|/dev/.+|\w+://.+|.+!.*appsink.*", source, re.DOTALL))


def routes_to(source: str, jetson: bool) -> list[Route]:
    if source.isdigit():
        return [Route(int(source), cv2.CAP_AVFOUNDATION if sys.platform == "darwin" else cv2.CAP_V4L2)]
    if source.startswith("/dev/"):
        return [Route(source, cv2.CAP_V4L2)]
    if source.startswith("csi:"):
        # At 1080p an IMX219 shows only the middle of its sensor.
        is_imx219 = any("imx219" in name.read_text() for name in VIDEO_DEVICES.glob("*/name"))
        width, height = (1640, 1232) if is_imx219 else FULL_HD
        caps = f"video/x-raw(memory:NVMM),format=NV12,width={width},height={height},framerate=10/1"
        return [Route(f"nvarguscamerasrc sensor-id={source[4:]} ! {caps} ! {_JETSON_TAIL}", cv2.CAP_GSTREAMER)]
    if not re.match(r"\w+://", source):
        return [Route(source, cv2.CAP_GSTREAMER)]
    hardware = []
    if jetson and source.startswith("rtsp"):
        location = source.replace("\\", "%5C").replace('"', "%22")
        for codec in ("h264", "h265"):
            head = f'rtspsrc location="{location}" latency=200 protocols=tcp ! rtp{codec}depay ! {codec}parse'
            hardware.append(Route(f"{head} ! nvv4l2decoder ! {_JETSON_TAIL}", cv2.CAP_GSTREAMER))
    return [*hardware, Route(source, cv2.CAP_FFMPEG)]


def public_name(source: str) -> str:
    """The source without anything that could be a password, which some cameras put in the path."""
    if re.match(r"\w+://", source):
        scheme, _, rest = source.partition("://")
        return f"{scheme}://{re.split(r'[/?]', rest.rpartition('@')[2])[0]}"
    return "(GStreamer)" if "!" in source else source


class Camera:
    def __init__(self, source: str) -> None:
        self.name = public_name(source)
        has_gstreamer = cv2.videoio_registry.hasBackend(cv2.CAP_GSTREAMER)
        self._routes = [one for one in routes_to(source, is_jetson()) if has_gstreamer or one.api != cv2.CAP_GSTREAMER]
        if not self._routes:
            raise WildsignError(
                "This OpenCV has no GStreamer, which this camera needs: remove pip's opencv-python, "
                "and use JetPack's or the system's own."
            )
        self._arrived = threading.Condition()
        self._newest: tuple[float, Pixels] | None = None
        self._closing = threading.Event()
        self._frame_at = self._returned_at = uptime()
        self._sample: Pixels = np.zeros(0, np.uint8)
        self._trouble = "sends no frames"
        self._thread = threading.Thread(target=self._keep_reading, name="camera", daemon=True)
        self._thread.start()

    @property
    def frame_age(self) -> float:
        return uptime() - self._frame_at

    @property
    def fault(self) -> str | None:
        return f"The camera {self.name} {self._trouble}." if self.frame_age > STALL_SECONDS else None

    def next_frame(self, timeout: float) -> tuple[float, Pixels] | None:
        """The newest frame not yet handed out, with the uptime at which it came."""
        if uptime() - self._returned_at > WEDGED_SECONDS or (
            self.name.startswith("csi:") and self.frame_age > CSI_PATIENCE_SECONDS
        ):
            # No thread can be killed, and this one holds the device. systemd starts the unit again.
            raise WildsignError(f"The driver of {self.name} has hung: start the unit again.")
        with self._arrived:
            self._arrived.wait_for(lambda: self._newest, timeout)
            newest, self._newest = self._newest, None
        return newest

    def close(self) -> None:
        self._closing.set()
        self._thread.join(STALL_SECONDS)  # an unreleased CSI camera wedges its daemon

    def _keep_reading(self) -> None:
        failures = 0
        while not self._closing.is_set():
            route = self._routes[0]
            timeouts = [
                cv2.CAP_PROP_OPEN_TIMEOUT_MSEC,
                OPEN_MILLISECONDS,
                cv2.CAP_PROP_READ_TIMEOUT_MSEC,
                READ_MILLISECONDS,
            ]
            takes_timeouts = route.api == cv2.CAP_FFMPEG or (route.api == cv2.CAP_GSTREAMER and _OPENCV >= (4, 7))
            before, capture = self._frame_at, cv2.VideoCapture()
            try:
                if capture.open(route.target, route.api, timeouts if takes_timeouts else []):
                    self._trouble = "sends no frames"
                    if route.api == cv2.CAP_V4L2:  # else it is 640 x 480. The driver gives its nearest size.
                        capture.set(cv2.CAP_PROP_FRAME_WIDTH, FULL_HD[0])
                        capture.set(cv2.CAP_PROP_FRAME_HEIGHT, FULL_HD[1])
                    self._drain(capture)
                else:
                    self._trouble = "cannot be opened"
            except cv2.error:  # its text may quote the URL
                self._trouble = "cannot be read"
            finally:
                capture.release()
            self._returned_at = uptime()
            if self._frame_at == before:
                self._routes = [*self._routes[1:], route]
            failures = failures + 1 if self._frame_at == before else 0
            self._closing.wait(back_off(failures, 0.5, 8))

    def _drain(self, capture: cv2.VideoCapture) -> None:
        opened, due = uptime(), 0.0
        while not self._closing.is_set():
            asked = uptime()
            grabbed = capture.grab()
            now = self._returned_at = uptime()
            # After a timeout FFmpeg returns an old frame and calls it success.
            if not grabbed or (now - asked > READ_MILLISECONDS / 1000 - 0.1 and self._frame_at > opened):
                return
            if now < due:
                continue
            due = max(due + FRAME_SECONDS, now + FRAME_SECONDS / 2)
            if (frame := retrieve(capture)) is None:
                return
            sample = frame[::7, ::7]
            # A real sensor never repeats itself, unless it sees only black.
            if np.array_equal(sample, self._sample) and np.ptp(sample) > BLIND_RANGE:
                self._trouble = "has frozen"
                if now - max(self._frame_at, opened) > STALL_SECONDS:
                    return
            else:
                self._sample, self._frame_at = sample.copy(), now
            with self._arrived:
                self._newest = now, frame
                self._arrived.notify()


def retrieve(capture: cv2.VideoCapture) -> Pixels | None:
    """The frame last grabbed, in RGB."""
    found, frame = capture.retrieve()
    if not found:
        return None
    grey = frame.ndim == 2
    return np.asarray(cv2.cvtColor(frame, cv2.COLOR_GRAY2RGB if grey else cv2.COLOR_BGR2RGB), np.uint8)
