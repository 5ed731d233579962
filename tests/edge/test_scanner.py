"""The detector on only what changed, against the detector on whole frames. All photos are real."""

from copy import copy

import numpy as np
import pytest

from edge.sources.card import Reading
from edge.vision.detector import detect
from edge.vision.episode import Frame
from edge.vision.motion import Motion
from edge.vision.scanner import Scanner
from edge.vision.thumbnails import thumbnail_of
from wildsign.images import read_image, to_jpeg
from wildsign.listings import read_labelled


class Counting:
    def __init__(self, network):
        self.inputs, self._network, self.patches = network.inputs, network, []

    def run(self, inputs):
        self.patches.append(len(inputs["patches"]))
        return self._network.run(inputs)


@pytest.fixture
def counted(recogniser):
    recogniser = copy(recogniser)
    recogniser.detector = Counting(recogniser.detector)
    return recogniser


@pytest.fixture
def skunk(data):
    return [read_image(data / f"nacti/images/striped_skunk/CA-01_{6705 + n:07}.jpg", 256) for n in range(5)]


def frame_of(pixels):
    return Frame(0, to_jpeg(pixels), thumbnail_of(pixels), decoded=pixels)


def test_changed_patches_find_what_whole_frames_do_for_under_a_third_of_the_work(counted, recogniser, data):
    bursts = [burst for burst in read_labelled(data / "missouri/labels.csv") if len(burst) <= 10][::8]
    pairs = []
    for burst in bursts:
        episode, scanner = next(Reading(burst, counted.settings).episodes()), Scanner(counted)
        motion = Motion(episode, counted.settings)
        scanner.detect(motion.most_usual(episode.frames))
        for frame, _ in motion.strongest(episode.frames)[:1]:
            whole = detect(recogniser.detector, counted.settings.detector, frame.pixels())[0][0]
            if whole.confidence >= counted.settings.detector.sure:
                pairs.append((whole, scanner.detect(frame)[0]))
    assert len(pairs) >= 3
    assert all(whole.box.iou(part.box) > 0.7 and part.confidence > whole.confidence / 2 for whole, part in pairs)
    assert sum(counted.detector.patches) - 256 * len(bursts) < 256 * len(pairs) / 3


def test_an_animal_that_has_left_is_gone_and_one_that_stays_costs_nothing(counted, skunk):
    scanner, sure = Scanner(counted), counted.settings.detector.sure
    there, again = (scanner.detect(frame_of(skunk[1])) for _ in range(2))
    assert (again, there[0].confidence > sure, counted.detector.patches) == (there, True, [256])
    gone = scanner.detect(frame_of(np.median(skunk, axis=0).astype(np.uint8)))
    assert all(one.confidence < sure / 2 for one in gone)
    assert 0 < counted.detector.patches[1] < 128


@pytest.mark.parametrize("change", [lambda pixels: pixels // 4, lambda pixels: pixels[::-1].copy()])
def test_a_frame_in_another_light_or_of_another_scene_is_taken_whole(counted, skunk, change):
    scanner = Scanner(counted)
    for pixels in (change(skunk[1]), skunk[1]):
        scanner.detect(frame_of(pixels))
    assert counted.detector.patches == [256, 256]
