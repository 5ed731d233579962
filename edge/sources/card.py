"""A trail camera's bursts of photos, as episodes."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import TypeVar

from edge.vision.episode import USUAL_SIDE, Episode, Frame
from edge.vision.pipeline import Pipeline
from edge.vision.recogniser import Recogniser
from edge.vision.thumbnails import HEIGHT, is_blind, thumbnail_of
from edge.vision.visits import Visit
from wildsign.images import DamagedPhotoError, read_image
from wildsign.photos import Burst
from wildsign.species import Verdict

BLIND = "the lens shows nothing"
DECODED_ONCE = 16  # a longer burst is decoded coarsely, and again only where it is examined

Job = TypeVar("Job")
Result = TypeVar("Result")


def read_episode(burst: Burst) -> tuple[Episode, dict[str, str]]:
    """The photos that can be used, and why each of the others cannot."""
    frames, damaged, moments = [], {}, set()
    short = len(burst) <= DECODED_ONCE
    for number, photo in enumerate(burst):
        try:
            pixels = read_image(photo.path, USUAL_SIDE if short else 2 * HEIGHT)
        except DamagedPhotoError as error:
            damaged[photo.name] = str(error)
            continue
        if is_blind(thumbnail := thumbnail_of(pixels)):
            damaged[photo.name] = BLIND
        else:
            frames.append(Frame(number, photo.path, thumbnail, photo.name, pixels if short else None))
            moments.add(thumbnail.tobytes())
    return Episode(frames, one_moment=len(moments) == 1), damaged


def judge_burst(recogniser: Recogniser, burst: Burst, before: Burst = ()) -> list[Visit]:
    """Each file is in at least one visit. A subject that has rested since the burst `before` is left out."""
    try:
        episode, damaged = read_episode(burst)
        known_of = partial(_last_episode, before) if before else None
        visits = list(Pipeline(recogniser).visits_in(episode, known_of)) if episode.frames else []
    except DamagedPhotoError as error:  # it was readable a moment ago
        visits, damaged = [], {photo.name: str(error) for photo in burst}
    if not visits:
        visits = [Visit(Verdict("unusable" if len(damaged) == len(burst) else "empty"))]

    shown = {name for visit in visits for name in visit.boxes_by_file}
    placed: list[Visit] = []
    for visit in visits:
        # Photos in which nothing was found go with the first visit.
        own = [one for one in burst if one.name in visit.boxes_by_file or not (placed or one.name in shown)]
        times = sorted((one.time for one in own if one.time), key=lambda time: time.replace(tzinfo=None))
        placed.append(
            replace(
                visit,
                id="",
                files=[photo.name for photo in own],
                damaged={} if placed else damaged,
                camera=burst[0].site,
                time=times[0] if times else None,
                start=None,
                duration=(times[-1].replace(tzinfo=None) - times[0].replace(tzinfo=None)).total_seconds()
                if times
                else 0,
            )
        )
    return placed


def _last_episode(burst: Burst) -> Episode:
    return read_episode(burst)[0]


def in_parallel(work: Callable[[Job], Result], jobs: Iterable[Job], workers: int) -> Generator[Result, None, None]:
    """Results in order, with only a few jobs under way, so that memory does not grow with their number."""
    with ThreadPoolExecutor(workers) as pool:
        under_way: deque[Future[Result]] = deque()
        try:
            for job in jobs:
                under_way.append(pool.submit(work, job))
                while under_way and (len(under_way) > 4 * workers or under_way[0].done()):
                    yield under_way.popleft().result()
            while under_way:
                yield under_way.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)
