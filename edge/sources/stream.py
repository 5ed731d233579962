"""When an episode of video begins and ends. Time is passed in, so a file and a live camera are cut alike.

quiet ── the first frame, or motion ──► recording ── EARLY_SECONDS ──► recording, with its early word spoken
  ▲                                         │
  └──── QUIET_SECONDS without movement ─────┴── too long or too many frames ──► recording the next
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2

from edge.sources.background import Background
from edge.vision.episode import Episode, Frame
from edge.vision.thumbnails import Thumbnail, is_blind, thumbnail_of
from wildsign.images import Pixels
from wildsign.photos import Box
from wildsign.pipeline import PipelineSettings

FRAME_SECONDS = 0.2  # frames between are not even converted
EARLY_SECONDS = 1.2
QUIET_SECONDS = 5.0
LIVE_SECONDS = 10.0  # an unknown waits for its episode's end, so a live one is short
CLIP_SECONDS = 60.0
MAX_FRAMES = 64
JPEG_QUALITY = 95
_SLACK = 1e-6  # sums of frame intervals fall just short

_Seen = tuple[float, Pixels, Thumbnail]


@dataclass(eq=False)
class _Recording:
    start: float
    moved_at: float
    frames: list[Frame]
    spoke_early: bool = False


class Stream:
    def __init__(self, settings: PipelineSettings, live: bool = True, name: str = "") -> None:
        self._settings, self._live, self._name = settings, live, name
        self._background: Background | None = None
        self._recording: _Recording | None = None
        self._before: deque[_Seen] = deque(maxlen=2)  # quiet frames a second apart: no nose has entered the older
        self._newest: _Seen | None = None
        self.blind = False

    @property
    def recording(self) -> bool:
        return self._recording is not None

    def see(self, pixels: Pixels, now: float) -> Iterator[Episode]:
        """The episode that this frame ends, or the start of one that deserves an early word."""
        thumbnail = thumbnail_of(pixels)
        self.blind = is_blind(thumbnail)
        if self.blind:
            yield from self.interrupt()
            return
        seen, elapsed = (now, pixels, thumbnail), now - (self._newest[0] if self._newest else now)
        self._newest = seen
        if self._background is None:  # whatever is in the first frame may never move
            self._background = Background(thumbnail, self._settings)
            self._recording = _Recording(now, now, [self._kept(seen)])
        elif self._recording:
            yield from self._record(self._recording, self._background, seen)
        elif self._background.differs(thumbnail):
            self._recording = _Recording(now, now, [self._kept(self._before[0]), self._kept(seen)])
        else:
            self._background.adapt(thumbnail, elapsed)
            if now - self._before[-1][0] >= 1:
                self._before.append(seen)

    def interrupt(self) -> Iterator[Episode]:
        """The video has ended or the camera has failed: decide on what was seen."""
        if self._recording and self._background and self._newest:
            yield from self._finish(self._recording, self._background, self._newest, goes_on=False)
        self._background = None

    def act_on(self, episode: Episode, subjects: Sequence[Box]) -> None:
        """What stirred all through a full episode, away from its subjects, is wind. With none, recording stops."""
        thumbnails = [frame.thumbnail for frame in episode.frames]
        if self._background is None or episode.early or len(thumbnails) < 2:
            return
        if episode.goes_on:
            self._background.learn_wind(thumbnails, subjects)
        if not subjects:
            self._background.learn_gust(thumbnails)
            self._recording = None

    def _record(self, recording: _Recording, background: Background, seen: _Seen) -> Iterator[Episode]:
        now, _, thumbnail = seen
        if background.differs(thumbnail, recording.frames[-1].thumbnail):
            recording.moved_at = now
            recording.frames.append(self._kept(seen))
        age = now - recording.start + _SLACK
        if now - recording.moved_at + _SLACK >= QUIET_SECONDS:
            yield from self._finish(recording, background, seen, goes_on=False)
        elif age >= (LIVE_SECONDS if self._live else CLIP_SECONDS) or len(recording.frames) >= MAX_FRAMES:
            yield from self._finish(recording, background, seen, goes_on=True)
        elif self._live and age >= EARLY_SECONDS and not recording.spoke_early and len(recording.frames) > 1:
            recording.spoke_early = True
            yield Episode(list(recording.frames), early=True)

    def _finish(self, recording: _Recording, background: Background, seen: _Seen, goes_on: bool) -> Iterator[Episode]:
        now, _, thumbnail = seen
        frames = recording.frames
        if frames[-1].time < now:
            frames.append(self._kept(seen))
        background.accept(thumbnail)
        self._before.extend([seen] * 2)
        self._recording = _Recording(now, recording.moved_at, frames[-1:]) if goes_on else None
        yield Episode(frames, one_moment=len(frames) == 1, goes_on=goes_on)

    def _kept(self, seen: _Seen) -> Frame:
        now, pixels, thumbnail = seen
        _, jpeg = cv2.imencode(
            ".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY]
        )
        return Frame(now, jpeg.tobytes(), thumbnail, self._name)
