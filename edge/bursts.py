"""Visits in a trail camera's photos: find what moved in a burst, and look at that."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from edge import motion
from edge.crops import LEAST_SIDE, SCENE, elsewhere, square_around
from edge.motion import Sketch
from edge.recogniser import Backdrop, Look, Recogniser
from edge.shadows import is_only_light
from edge.visits import Visit
from wildsign.appearance import Appearance
from wildsign.images import DamagedPhotoError, Pixels, read_image
from wildsign.photos import Box, Burst, Photo
from wildsign.species import Verdict

MAX_LOOKS = 7
STILL_LOOKS = 2
MAX_BACKGROUND_FRAMES = 64
BLIND = "the lens shows nothing"

Result = TypeVar("Result")


@dataclass(eq=False)
class Viewing:
    """All that was seen in one burst. Without an appearance, none of its photos could be used."""

    appearance: Appearance | None = None
    looks: list[Look] = field(default_factory=list)  # the best photo's is first
    backdrop: Backdrop | None = None
    damaged: dict[str, str] = field(default_factory=dict)
    best: Photo | None = None
    frame: Pixels | None = None
    box: Box | None = None
    boxes: dict[str, Box] = field(default_factory=dict)


def view_burst(recogniser: Recogniser, burst: Burst) -> Viewing:
    viewing = Viewing()
    size = recogniser.model.size
    sketches: dict[Photo, Sketch] = {}
    # A long burst is decoded twice, coarsely and then only where it is looked at, to keep memory flat.
    first_size = size if len(burst) == 1 else motion.HEIGHT
    for photo in burst:
        try:
            frame = read_image(photo.path, first_size)
        except DamagedPhotoError as error:
            viewing.damaged[photo.name] = str(error)
            continue
        sketch = motion.sketch_of(frame)
        if motion.is_blind(sketch):
            viewing.damaged[photo.name] = BLIND
        else:
            sketches[photo] = sketch - np.float32(motion.level_of(sketch))
    if not sketches:
        return viewing

    def read(photo: Photo, box: Box | None) -> Pixels:
        if box is None and len(burst) == 1:
            return frame
        share = max(LEAST_SIDE, box.width, box.height) if box else 1
        return read_image(photo.path, int(size / min(share, 1)))

    try:
        if not _view_motion(recogniser, viewing, sketches, read):
            _view_still(recogniser, viewing, list(sketches), read)
    except DamagedPhotoError as error:  # it was readable a moment ago
        return Viewing(damaged={photo.name: str(error) for photo in burst})
    return viewing


def _view_motion(
    recogniser: Recogniser, viewing: Viewing, sketches: dict[Photo, Sketch], read: Callable[[Photo, Box], Pixels]
) -> bool:
    if len(sketches) < 2:
        return False
    background = np.median(list(sketches.values())[:: len(sketches) // MAX_BACKGROUND_FRAMES + 1], axis=0)
    differences = {photo: motion.difference(sketch, background) for photo, sketch in sketches.items()}
    changes = {photo: change for photo, local in differences.items() if (change := motion.strongest_change(local))}
    if not changes:
        return False

    chosen = sorted(changes, key=lambda photo: -changes[photo].strength)[:MAX_LOOKS]
    frames = {photo: read(photo, changes[photo].box) for photo in chosen}
    best, box = chosen[0], changes[chosen[0]].box
    others = (photo for photo in sketches if photo is not best)
    calm = read(min(others, key=lambda photo: motion.within(differences[photo], box).sum()), box)
    if all(is_only_light(frames[photo], changes[photo].box, calm) for photo in chosen):
        return False

    viewing.best, viewing.frame, viewing.box = best, frames[best], box
    viewing.boxes = {photo.name: change.box for photo, change in changes.items()}
    viewing.looks = [recogniser.look(frames[photo], changes[photo]) for photo in chosen]
    viewing.backdrop = recogniser.backdrop(frames[best], changes[best], calm, viewing.looks)
    viewing.appearance = recogniser.appearance(viewing.looks, viewing.backdrop)
    return True


def _view_still(
    recogniser: Recogniser, viewing: Viewing, photos: list[Photo], read: Callable[[Photo, Box | None], Pixels]
) -> None:
    """One photo, or a burst in which nothing moved. Only training photos can have a box."""
    boxed = [photo for photo in photos if photo.box and recogniser.model.crops]
    for photo in (boxed or photos)[:STILL_LOOKS]:
        box = photo.box if boxed else None
        frame = read(photo, box)
        viewing.looks.insert(0, recogniser.encode(frame, square_around(box, frame) if box else SCENE))
        viewing.best, viewing.frame, viewing.box = photo, frame, box
    if boxed and (region := elsewhere(viewing.looks[0].region)):
        # The unit always has a backdrop, so a boxed photo lends one from its other side.
        viewing.backdrop = Backdrop.of(recogniser.encode(frame, region), viewing.looks)
    viewing.appearance = recogniser.appearance(viewing.looks, viewing.backdrop)
    # That nothing moved speaks for `empty`, unless the photos are of one moment, as copies are.
    if len({photo.time or photo.name for photo in photos}) > 1 and not boxed:
        viewing.appearance = replace(viewing.appearance, change=0.0)


def judge_burst(recogniser: Recogniser, burst: Burst) -> Visit:
    viewing = view_burst(recogniser, burst)
    seen = viewing.appearance
    times = sorted((photo.time for photo in burst if photo.time), key=lambda time: time.replace(tzinfo=None))
    return Visit(
        recogniser.species.judge(seen) if seen else Verdict("unusable"),
        files=[photo.name for photo in burst],
        damaged=viewing.damaged,
        camera=burst[0].site,
        time=times[0] if times else None,
        duration=(times[-1].replace(tzinfo=None) - times[0].replace(tzinfo=None)).total_seconds() if times else 0,
        features=seen.features if seen else None,
        frame=viewing.frame,
        source=(viewing.best or burst[0]).path,
        box=viewing.box,
        boxes=viewing.boxes,
    )


def in_parallel(
    work: Callable[[Burst], Result], bursts: Iterable[Burst], workers: int
) -> Generator[Result, None, None]:
    """Results in order, with only a few bursts under way, so that memory does not grow with their number."""
    with ThreadPoolExecutor(workers) as pool:
        under_way: deque[Future[Result]] = deque()
        try:
            for burst in bursts:
                under_way.append(pool.submit(work, burst))
                while under_way and (len(under_way) > 4 * workers or under_way[0].done()):
                    yield under_way.popleft().result()
            while under_way:
                yield under_way.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)
