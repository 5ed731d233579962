"""Real photos and video, mostly from cameras that the bundle never saw."""

from collections import Counter
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import takewhile

import numpy as np
import pytest
from PIL import Image

from edge.sources.card import judge_burst
from edge.sources.clips import clip_frames
from edge.sources.live import Watcher
from edge.vision.detector import Candidate
from edge.vision.scanner import Scanner
from tests.support.films import RATE, as_triggers, write_video
from tests.support.nuisances import NUISANCES
from wildsign.images import read_image
from wildsign.labels import NOT_SPECIES
from wildsign.listings import read_labelled
from wildsign.photos import Photo


@pytest.fixture
def nacti(data):
    def frames(species, first, count=1):
        return [read_image(data / f"nacti/images/{species}/CA-01_{first + n:07}.jpg", 256) for n in range(count)]

    return frames


@pytest.fixture
def burst_of(tmp_path):
    def save(frames):
        paths = [tmp_path / f"{len([*tmp_path.iterdir()]) + number}.jpg" for number in range(len(frames))]
        for path, frame in zip(paths, frames, strict=True):
            Image.fromarray(frame).save(path, quality=95)
        return tuple(Photo(path, path.name) for path in paths)

    return save


@pytest.fixture(scope="module")
def other_sites(data):
    return read_labelled(data / "other-sites" / "labels.csv")


def words(visits):
    return [visit.verdict.species or visit.verdict.outcome for visit in visits]


def kind_of(label):
    return label if label in NOT_SPECIES else "animal"


def with_noise(frame, count):
    """As a camera shoots something that keeps still."""
    random = np.random.default_rng(0)
    return [np.clip(frame + random.normal(0, 2, frame.shape), 0, 255).astype(np.uint8) for _ in range(count)]


def play(recogniser, frames):
    """As a live camera that shows each for a second."""
    watcher = Watcher(recogniser)
    heard = [one for tick in range(5 * len(frames)) for one in watcher.see(frames[tick // 5], tick / 5)]
    return [one for one in {visit.id: visit for visit in [*heard, *watcher.interrupt()]}.values() if one.count]


def clip_of(path):
    return (Photo(path, path.name, is_clip=True),)


def test_single_photos_from_other_cameras(real_recogniser, other_sites):
    told = Counter(
        (kind_of(burst[0].label), *map(kind_of, words(judge_burst(real_recogniser, burst)))) for burst in other_sites
    )
    assert told["empty", "empty"] >= 18
    assert told["animal", "animal"] >= 29
    assert told["person", "person"] + told["vehicle", "vehicle"] >= 11


def test_hikers_in_every_shot_are_people_and_their_picture_may_not_leave(real_recogniser, data, burst_of):
    frames = [frame for _, frame in clip_frames(data / "video" / "walkers.avi", interval=10)]
    for shots in (frames[:2], frames[3:6]):
        visits = judge_burst(real_recogniser, burst_of(shots))
        assert sorted(words(visits)) == ["person", "vehicle"]
        assert max(visit.count for visit in visits) >= 3
        assert not any(visit.nobody for visit in visits)


@pytest.mark.parametrize("label", ["vehicle", "dog"])
def test_a_subject_that_keeps_still_is_announced_once(real_recogniser, other_sites, burst_of, label):
    photos = [burst for burst in other_sites if burst[0].label == label]
    surest = max(photos, key=lambda burst: max(judge_burst(real_recogniser, burst)[0].boxes.values(), default=0))
    frames = with_noise(read_image(surest[0].path, 480), 5)
    first, later = burst_of(frames[:3]), burst_of(frames[3:])
    assert [*map(kind_of, words(judge_burst(real_recogniser, first)))] == [kind_of(label)]
    assert words(judge_burst(real_recogniser, later, before=first)) == ["empty"]
    next_week = tuple(replace(photo, time=datetime.now() + timedelta(days=7)) for photo in later)  # noqa: DTZ005
    assert (words(judge_burst(real_recogniser, next_week, before=first)) == ["empty"]) == (label == "vehicle")
    elsewhere = next(burst for burst in photos if burst is not surest)
    assert words(judge_burst(real_recogniser, later, before=elsewhere)) != ["empty"]


def test_a_vehicle_that_fills_the_view_is_not_the_one_before_it(real_recogniser, other_sites, burst_of):
    first, photo = (next(one for one in other_sites if name in one[0].name) for name in ("598de88f", "5a13096b"))
    second = burst_of(with_noise(read_image(photo[0].path, 480), 2))
    assert words(judge_burst(real_recogniser, second, before=first)) == ["vehicle"]


@pytest.mark.parametrize(("squirrel", "bobcat_again"), [((7466, 3), 0), ((6925, 2), 0), ((6770, 3), 5)])
def test_a_faint_animal_is_found_in_its_own_trigger(real_recogniser, nacti, burst_of, squirrel, bobcat_again):
    bobcat = nacti("bobcat", 6670, 4)
    triggers = [*[bobcat] * (4 if bobcat_again else 1), nacti("squirrel", *squirrel), *[bobcat] * bobcat_again]
    burst = as_triggers([burst_of(frames) for frames in triggers], 20)
    assert words(judge_burst(real_recogniser, burst)) == ["bobcat", "squirrel"]


@pytest.mark.parametrize("pause", [20, 0])
def test_a_skunk_at_the_edge_of_the_last_photo_is_not_the_pigs_tail(real_recogniser, nacti, burst_of, pause):
    burst = as_triggers([burst_of(nacti("wild_pig", 6817, 3)), burst_of(nacti("striped_skunk", 6790))], pause)
    assert words(judge_burst(real_recogniser, burst)) == ["unknown", "striped_skunk"]


def test_no_trigger_of_one_photo_is_passed_over_in_a_long_burst(real_recogniser, nacti, burst_of):
    bobcat = nacti("bobcat", 6670, 4)
    photos = burst_of([*bobcat * 2, bobcat[0], *nacti("striped_skunk", 6707), *bobcat[2:], *bobcat * 7])
    burst = as_triggers([[photo] for photo in photos], 10)
    assert words(judge_burst(real_recogniser, burst)) == ["bobcat", "striped_skunk"]


def test_of_two_photos_the_ground_that_an_animal_has_left_is_no_animal(real_recogniser, nacti, burst_of, monkeypatch):
    pig, ground = nacti("wild_pig", 6818)[0], np.median(nacti("striped_skunk", 6705, 5), axis=0).astype(np.uint8)
    burst, detect = burst_of([pig, ground]), Scanner.detect
    (visit,) = judge_burst(real_recogniser, burst)
    stone = Candidate(max(visit.boxes, key=visit.boxes.get).scaled(0.3), {"animal": 0.05, "person": 0, "vehicle": 0})
    monkeypatch.setattr(Scanner, "detect", lambda scanner, frame: [*detect(scanner, frame), stone])
    assert [[*visit.boxes_by_file] for visit in judge_burst(real_recogniser, burst)] == [[burst[0].name]]


@pytest.mark.parametrize(("scale", "score", "vehicles"), [(0.5, 0.05, 0), (0.5, 0.5, 1), (1.6, 0.05, 1)])
def test_a_faint_vehicle_within_an_animal_is_its_body(
    real_recogniser, nacti, burst_of, monkeypatch, scale, score, vehicles
):
    burst, detect = burst_of(nacti("wild_pig", 6818, 2)), Scanner.detect

    def with_a_car(scanner, frame):
        found = detect(scanner, frame)
        return [*found, Candidate(found[0].box.scaled(scale), {"animal": 0, "person": 0, "vehicle": score})]

    monkeypatch.setattr(Scanner, "detect", with_a_car)
    visits = judge_burst(real_recogniser, burst)
    assert (words(visits).count("vehicle"), any(visit.nobody for visit in visits)) == (vehicles, False)


def test_each_kind_in_a_burst_is_a_visit_with_its_own_photos(real_recogniser, nacti, burst_of):
    burst = burst_of([*nacti("wild_pig", 6818, 2), *nacti("fox", 7080)])
    visits = judge_burst(real_recogniser, burst)
    assert words(visits) == ["unknown", "unknown"]
    assert [len(visit.files) for visit in visits] == [2, 1]


def test_an_animal_in_one_frame_between_two_passages_of_another_on_its_path_is_found(real_recogniser, nacti, burst_of):
    skunk, pig = nacti("striped_skunk", 6705, 5), nacti("wild_pig", 6817, 3)
    ground = np.median(skunk, axis=0).astype(np.uint8)
    frames = [*pig, *[ground] * 5, skunk[2], *[ground] * 3, *pig]
    assert words(judge_burst(real_recogniser, burst_of(frames))) == ["unknown", "striped_skunk"]


@pytest.mark.parametrize(("species", "first"), [("striped_skunk", 6680), ("squirrel", 6830)])
def test_an_animal_that_takes_the_path_of_one_that_has_left_is_found(real_recogniser, nacti, burst_of, species, first):
    visits = judge_burst(real_recogniser, burst_of([*nacti("bobcat", 6670, 4), *nacti(species, first, 3)]))
    assert words(visits) == ["bobcat", species]


def test_a_dog_and_then_people_are_both_reported(real_recogniser, other_sites, data, burst_of):
    dog = next(Image.open(burst[0].path) for burst in other_sites if burst[0].label == "dog")
    _, people = next(clip_frames(data / "video" / "walkers.avi"))
    visits = judge_burst(real_recogniser, burst_of([np.asarray(dog.resize(people.shape[1::-1])), people]))
    assert sorted(map(kind_of, words(visits))) == ["animal", "person", "vehicle"]
    assert not any(visit.nobody for visit in visits)


def test_a_second_animal_three_seconds_behind_the_first_on_live_video(real_recogniser, nacti):
    skunk, pig = nacti("striped_skunk", 6705, 5), nacti("wild_pig", 6817, 3)
    ground = np.median(skunk, axis=0).astype(np.uint8)
    frames = [*[ground] * 6, *skunk[:3], *[ground] * 3, *pig, *[ground] * 6]
    assert words(play(real_recogniser, frames)) == ["striped_skunk", "unknown"]


def test_bursts_played_as_clips_that_begin_with_the_animal_in_view(real_recogniser, trial, tmp_path):
    bursts = [one[:3] for one in read_labelled(trial / "test.csv") if one[0].label != "empty" and len(one) > 2][::2]
    differences = 0
    for burst in bursts:
        frames = [(read_image(photo.path, 256), 0) for photo in burst for _ in range(RATE)]
        clip = clip_of(write_video(tmp_path / "clip.avi", frames))
        as_photos, as_clip = (
            [one.verdict.nearest for one in judge_burst(real_recogniser, some)] for some in (burst, clip)
        )
        differences += as_photos != as_clip
    assert differences <= 1 < 12 <= len(bursts)


@pytest.mark.parametrize("nuisance", NUISANCES)
def test_what_the_lamp_lights_up_before_the_lens_is_nothing(real_recogniser, nacti, data, burst_of, nuisance):
    scenes = np.median(nacti("striped_skunk", 6705, 5), axis=0), read_image(data / "odd-files/reconyx-hc500.jpg", 480)
    for seed, scene in enumerate(scenes):
        frames = [*nuisance(with_noise(scene, 3), np.random.default_rng(seed))]
        assert words(judge_burst(real_recogniser, burst_of(frames))) == ["empty"]


@pytest.mark.parametrize(
    ("name", "kinds", "least", "most"),
    [
        ("chimp.mp4", ["animal"], 4, 8),
        ("otter-4k.mp4", ["animal"], 1, 1),
        ("EK000018.AVI", ["empty"], 0, 0),
        ("PICT0074.ASF", ["empty"], 0, 0),
    ],
)
def test_real_clips(real_recogniser, data, name, kinds, least, most):
    visits = judge_burst(real_recogniser, clip_of(data / "video" / name))
    assert [*map(kind_of, words(visits))] == kinds
    assert least <= sum(visit.count for visit in visits) <= most


def test_walkers_past_parked_vans_are_one_visit_of_each(real_recogniser, data, tmp_path):
    frames = takewhile(lambda pair: pair[0] < 28, clip_frames(data / "video" / "walkers.avi"))
    clip = write_video(tmp_path / "walkers.avi", ((frame, seconds) for seconds, frame in frames))
    visits = sorted(judge_burst(real_recogniser, clip_of(clip)), key=lambda visit: visit.verdict.outcome)
    assert words(visits) == ["person", "vehicle"]
    assert 4 <= visits[0].count <= 12
