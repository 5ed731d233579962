"""A trail camera's bursts of photos and clips, as episodes and then as visits."""

import math
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import cache, partial
from itertools import groupby
from typing import TypeVar

from edge.sources.clips import clip_frames
from edge.sources.stream import Stream
from edge.vision.episode import USUAL_SIDE, Episode, Frame
from edge.vision.pipeline import GAP_SECONDS, Pipeline
from edge.vision.recogniser import Recogniser
from edge.vision.thumbnails import HEIGHT, is_blind, thumbnail_of
from edge.vision.visits import Visit
from wildsign.images import DamagedPhotoError, Pixels, read_image, to_jpeg
from wildsign.listings.account import BLIND
from wildsign.listings.metadata import with_time
from wildsign.photos import Burst, Photo
from wildsign.pipeline import PipelineSettings
from wildsign.species import Verdict

TRIGGER_SECONDS = 15
TICK_SECONDS = 0.001  # between files that bear the same time

Job = TypeVar("Job")
Result = TypeVar("Result")


class Reading:
    """One pass over a burst's files. `beat` is called for each frame, and may raise to end it."""

    def __init__(self, burst: Burst, settings: PipelineSettings, beat: Callable[[], None] = lambda: None) -> None:
        self._burst, self._settings, self._beat = burst, settings, beat
        self.damaged: dict[str, str] = {}  # why each file could not be used, or not to its end
        self.starts: dict[str, float] = {}  # of each file that gave a frame, in seconds from the burst's
        self.end = -TICK_SECONDS

    def episodes(self) -> Iterator[Episode]:
        for is_clip, files in groupby(self._burst, lambda photo: photo.is_clip):
            if is_clip:
                for clip in files:
                    yield from self._of_clip(clip)
            elif frames := [frame for photo in files if (frame := self._of_photo(photo))]:
                yield Episode(frames, one_moment=len({frame.thumbnail.tobytes() for frame in frames}) == 1)

    def _start_of(self, photo: Photo) -> float:
        first = self._burst[0]
        by_the_same_clock = photo.time and first.time and photo.timed_by_file == first.timed_by_file
        from_the_first = (
            photo.moment - first.moment if by_the_same_clock and not (photo.sequence and photo.timed_by_file) else 0
        )
        return max(from_the_first, self.end + TICK_SECONDS)

    def _of_photo(self, photo: Photo) -> Frame | None:
        self._beat()
        # A long burst is decoded coarsely, and again only where it is examined.
        is_short = len(self._burst) <= self._settings.max_frames
        try:
            if photo.problem:
                raise DamagedPhotoError(photo.problem)
            pixels = read_image(photo.path, USUAL_SIDE if is_short else 2 * HEIGHT)
            if is_blind(thumbnail := thumbnail_of(pixels)):
                raise DamagedPhotoError(BLIND)
        except DamagedPhotoError as error:
            self.damaged[photo.name] = str(error)
            return None
        self.starts[photo.name] = self.end = self._start_of(photo)
        return Frame(self.end, photo.path, thumbnail, photo.name, pixels if is_short else None)

    def _of_clip(self, clip: Photo) -> Iterator[Episode]:
        stream, start = Stream(self._settings, live=False, name=clip.name), self._start_of(clip)
        try:
            for seconds, pixels in clip_frames(clip.path):
                self._beat()
                self.end = start + seconds
                episodes = list(stream.see(pixels, self.end))
                if not stream.blind:
                    self.starts[clip.name] = start
                yield from episodes
        except DamagedPhotoError as error:
            self.damaged[clip.name] = str(error)
        yield from stream.interrupt()
        if clip.name not in self.starts:
            self.damaged.setdefault(clip.name, BLIND)


def judge_burst(
    recogniser: Recogniser, burst: Burst, before: Burst = (), beat: Callable[[], None] = lambda: None
) -> list[Visit]:
    """Each file is in at least one visit. A subject that has rested since the burst `before` is left out."""
    reading = Reading(burst, recogniser.settings, beat)
    pipeline = Pipeline(recogniser, GAP_SECONDS if len(burst) == 1 else math.inf)
    earlier = cache(partial(_ending_of, before, burst[0], recogniser.settings)) if before else None
    revised: dict[str, Visit] = {}
    try:
        for episode in reading.episodes():
            for visit in pipeline.visits_in(episode, earlier):
                decided = revised.get(visit.id, visit)
                revised[visit.id] = replace(visit, frame=decided.frame, seen=decided.seen)
    except DamagedPhotoError as error:  # it was readable a moment ago
        revised, reading.starts, reading.damaged = {}, {}, {photo.name: str(error) for photo in burst}

    visits = list(revised.values()) or [Visit(Verdict("empty" if reading.starts else "unusable"))]
    shown = {name for visit in visits for name in visit.boxes_by_file}
    placed = []
    for visit in visits:
        # Files in which nothing was found go with the first visit.
        is_first = visit is visits[0]
        own = [one for one in burst if one.name in visit.boxes_by_file or (is_first and one.name not in shown)]
        placed.append(replace(_placed(visit, own, reading), damaged=reading.damaged if is_first else {}))
    return placed


def _placed(visit: Visit, files: list[Photo], reading: Reading) -> Visit:
    """With its files, and their times in place of the pipeline's."""
    seen = (visit.start, visit.start + visit.duration) if visit.start is not None else (0, reading.end)
    # Its own trigger's photos count even where it was not found, but not those of a time-lapse around them.
    near = [
        one
        for one in files
        if one.name in visit.boxes_by_file
        or seen[0] - TRIGGER_SECONDS <= reading.starts.get(one.name, -math.inf) <= seen[1] + TRIGGER_SECONDS
    ]
    first = (near or files)[0]
    begin = reading.starts.get(first.name, 0)
    into_clip = max(seen[0] - begin, 0) if first.is_clip else 0
    end = max([seen[1], *(reading.starts[one.name] for one in near if not one.is_clip)])
    return replace(
        visit,
        id="",
        revision=0,
        files=[photo.name for photo in files],
        camera=first.camera,
        time=first.time and first.time + timedelta(seconds=into_clip),
        timed_by_file=first.timed_by_file,
        start=into_clip if first.is_clip and visit.start is not None else None,
        duration=max(end - begin - into_clip, 0),
        watched=max(reading.end, 0),
    )


def _ending_of(burst: Burst, following: Photo, settings: PipelineSettings) -> Episode:
    """Enough of a burst to tell what was resting at its end, on the clock of the one `following`."""
    episode = Episode([])
    if photos := tuple(photo for photo in burst if not photo.is_clip)[-2:]:
        episode = next(Reading(photos, settings).episodes(), episode)
    else:
        with suppress(DamagedPhotoError):
            pixels = first_frame(burst[-1])
            episode = Episode([Frame(0, to_jpeg(pixels), thumbnail_of(pixels))], one_moment=True)
    for frame in episode.frames:
        frame.time -= abs(with_time(following).moment - with_time(burst[-1]).moment)
    return episode


def first_frame(photo: Photo, seconds: float = 0) -> Pixels:
    """Of a clip, the first from that time on."""
    if photo.problem:
        raise DamagedPhotoError(f"{photo.name}: {photo.problem}")
    if not photo.is_clip:
        return read_image(photo.path, 1080)
    for at, pixels in clip_frames(photo.path):  # noqa: B007
        if at >= seconds - TICK_SECONDS:
            break
    return pixels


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
