"""Visits from files: PHOTOS, or a video."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from edge.backends import BackendName
from edge.bursts import in_parallel, judge_burst
from edge.recogniser import Recogniser
from edge.visits import Visit
from edge.watcher import FRAME_SECONDS, Watcher
from wildsign.bundle import load_bundle
from wildsign.errors import WildsignError
from wildsign.images import Pixels
from wildsign.listings import is_listing, read_unlabelled
from wildsign.photos import Burst


def classify(bundle: str | Path, photos: str | Path, backend: BackendName = "auto") -> Iterator[Visit]:
    """One result for each visit in a folder, a listing, a photo or a video. Labels and boxes are ignored."""
    loaded, path = load_bundle(Path(bundle)), Path(photos)
    bursts = read_unlabelled(path) if is_listing(path) or not path.exists() else None
    with closing(Recogniser(loaded.model, loaded.species, backend, len(bursts or []) > 2)) as recogniser:
        if bursts:
            yield from photo_visits(recogniser, bursts)
        else:
            revised = {
                visit.id: replace(visit, frame=None, files=[path.name]) for visit in video_visits(recogniser, path)
            }
            yield from revised.values()


def photo_visits(recogniser: Recogniser, bursts: list[Burst]) -> Generator[Visit, None, None]:
    return in_parallel(partial(judge_burst, recogniser), bursts, recogniser.backend.workers)


def video_visits(
    recogniser: Recogniser, path: Path, go_on: Callable[[float, bool], bool] = lambda *_: True
) -> Iterator[Visit]:
    """Every revision of every visit. `go_on` hears the video's time and whether no visit is open, and can end it."""
    watcher = Watcher(recogniser)
    for seconds, frame in video_frames(path):
        if not go_on(seconds, not watcher.deciding):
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
