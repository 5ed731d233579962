"""A live camera's frames through the pipeline."""

from collections.abc import Iterator

from edge.sources.stream import Stream
from edge.vision.episode import Episode
from edge.vision.pipeline import Pipeline
from edge.vision.recogniser import Recogniser
from edge.vision.visits import Visit
from wildsign.images import Pixels


class Watcher:
    """Frames in, and each new visit and revision out."""

    def __init__(self, recogniser: Recogniser) -> None:
        self.stream, self._pipeline = Stream(recogniser.settings), Pipeline(recogniser)

    def see(self, pixels: Pixels, now: float) -> Iterator[Visit]:
        return self._visits_in(self.stream.see(pixels, now))

    def interrupt(self) -> Iterator[Visit]:
        return self._visits_in(self.stream.interrupt())

    def _visits_in(self, episodes: Iterator[Episode]) -> Iterator[Visit]:
        for episode in episodes:
            yield from self._pipeline.visits_in(episode)
            self.stream.act_on(episode, self._pipeline.subjects)
