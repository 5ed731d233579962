"""The numbers that decide what the encoder is shown. A threshold holds only with them, so they travel with it."""

from typing import Literal

from pydantic import BaseModel

Kind = Literal["animal", "person", "vehicle"]
KINDS: tuple[Kind, ...] = ("animal", "person", "vehicle")  # the columns of a detector's scores


class DetectorSettings(BaseModel, frozen=True):
    """What a detector's confidences mean. Each has a scale of its own."""

    name: str
    kinds: tuple[Kind, ...] = KINDS
    letterbox: bool = False  # else the frame is stretched to the graph's shape
    least: float  # below it, a box is not worth a second pass
    moving: float  # an animal that also moved
    disturbed: float  # the same, while glare moves in the picture too
    single: float  # an animal in a lone photo, which cannot move
    still: float  # an animal that did not move, though it could have
    sure: float  # an animal, whatever else is seen
    person: float
    vehicle: float
    somebody: float  # a person's score that keeps the episode's pictures at the station


class PipelineSettings(BaseModel, frozen=True):
    """docs/method.md gives the reason for each."""

    detector: DetectorSettings | None  # None: photos are already crops
    crops: bool = True  # False where the user's own head does better on whole frames
    contrast: bool = True  # False where the user's own model must get pixels as it was trained on them
    max_frames: int = 16  # of an episode, through the detector
    first_frames: int = 5  # of those, the ones that are examined before any is passed over
    most_changed: float = 0.7  # of a frame's patches: with more, the detector takes it whole, as the new context
    max_crops: int = 8  # of an episode, through the encoder; a passage that has none still gets one
    first_crops: int = 3  # of those, the ones that are encoded before any is passed over
    least_novelty: float = 0.35  # a further one's weight times its distance from those, in time, place and size
    max_zooms: int = 4  # second passes of the detector, over a doubtful place
    least_difference: float = 0.035  # in log brightness, for a pixel to have moved
    least_strength: float = 1.0  # summed over a region; JPEG noise stays under it
    moved_share: float = 0.15  # of a box's pixels
    abrupt_share: float = 0.4  # of a pixel's change, that must have come from one frame to the next
    most_regions: int = 4  # more in one frame are rain, snow or a gale
    largest_faint: float = 0.3  # of the frame: the detector would know a larger animal
    glare: float = 0.45  # of the way to white
    texture_kept: float = 0.85  # a correlation, above which only the light has changed
    least_change: float = 0.12  # 1 - cosine between a place's embeddings with and without what moved
    margin: float = 1.15  # a crop's side over its box's
    least_side: float = 0.25  # of a crop, over the frame's short side
