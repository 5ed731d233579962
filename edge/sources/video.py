"""Video, from a file or a live camera, through the pipeline."""

from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np

from edge.sources.stream import FRAME_SECONDS, Stream
from edge.vision.episode import Episode
from edge.vision.pipeline import Pipeline
from edge.vision.recogniser import Recogniser
from edge.vision.visits import Visit
from wildsign.errors import WildsignError
from wildsign.images import Pixels


class Watcher:
    """Frames in, and each new visit and revision out."""

    def __init__(self, recogniser: Recogniser, live: bool = True, name: str = "") -> None:
        self.stream, self._pipeline = Stream(recogniser.settings, live, name), Pipeline(recogniser)

    def see(self, pixels: Pixels, now: float) -> Iterator[Visit]:
        return self._visits_in(self.stream.see(pixels, now))

    def interrupt(self) -> Iterator[Visit]:
        return self._visits_in(self.stream.interrupt())

    def _visits_in(self, episodes: Iterator[Episode]) -> Iterator[Visit]:
        for episode in episodes:
            yield from self._pipeline.visits_in(episode)
            self.stream.learn_wind(episode, self._pipeline.subjects)


def video_visits(
    recogniser: Recogniser, path: Path, go_on: Callable[[float, bool], bool] = lambda *_: True
) -> Iterator[Visit]:
    """Every revision of every visit. `go_on` hears the video's time and whether no visit is open, and can end it."""
    watcher = Watcher(recogniser, live=False, name=path.name)
    for seconds, frame in video_frames(path):
        if not go_on(seconds, not watcher.stream.recording):
            break
        yield from watcher.see(frame, seconds)
    yield from watcher.interrupt()


def video_frames(path: Path, interval: float = FRAME_SECONDS) -> Iterator[tuple[float, Pixels]]:
    capture = cv2.VideoCapture(str(path.absolute()))
    try:
        rate, count, due = capture.get(cv2.CAP_PROP_FPS), 0, 0.0
        while rate > 0 and capture.grab():
            seconds = count / rate
            count += 1
            if seconds >= due - 1e-6 and (frame := retrieve(capture)) is not None:
                due = seconds + interval
                yield seconds, frame
        if not count:
            raise WildsignError(f"{path} is not a video, photo or listing that can be read: check the file.")
    finally:
        capture.release()


def retrieve(capture: cv2.VideoCapture) -> Pixels | None:
    """The frame last grabbed, in RGB."""
    found, frame = capture.retrieve()
    if not found:
        return None
    grey = frame.ndim == 2
    return np.asarray(cv2.cvtColor(frame, cv2.COLOR_GRAY2RGB if grey else cv2.COLOR_BGR2RGB), np.uint8)
