import itertools
from types import SimpleNamespace
from unittest.mock import patch

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from edge.sources.background import Background
from edge.sources.live import Watcher
from edge.sources.stream import Stream
from edge.vision import pipeline, scanner
from edge.vision.episode import Episode, Frame
from edge.vision.finding import Detection, Findings
from edge.vision.thumbnails import thumbnail_of
from edge.vision.tracks import Track
from tests.support.films import Film
from tests.support.nuisances import wind
from wildsign.appearance import Appearance
from wildsign.photos import Box
from wildsign.species import Verdict


def passes_of(recogniser):
    return sum(network.passes for network in recogniser.networks)


def watch(recogniser, *reels):
    """Each revision with the time at which it was announced, and the passes of both networks that it all took."""
    watcher, before, heard, now = Watcher(recogniser), passes_of(recogniser), [], 0
    for frame, now in itertools.chain(*reels):
        heard += [(now, visit) for visit in watcher.see(frame, now)]
    heard += [(now, visit) for visit in watcher.interrupt()]
    return heard, passes_of(recogniser) - before


def last_words(heard):
    return [visit.verdict.species or visit.verdict.outcome for visit in {one.id: one for _, one in heard}.values()]


@pytest.fixture
def real_film(data):
    return Film(background=Image.open(data / "odd-files" / "blank3.jpg").resize((640, 480)))


def test_a_known_animal_is_announced_within_two_seconds(recogniser):
    film = Film()
    heard, _ = watch(recogniser, film.still(6), film.walk("deer", 14, start=20), film.still(6))
    assert last_words(heard) == ["deer"]
    assert heard[0][0] - 6 <= 2
    assert [visit.frame is not None for _, visit in heard] == [False, True, False]
    assert 11 < heard[-1][1].duration <= 14  # it is out of the frame before its walk ends


def test_unknown_is_said_only_at_the_decision_point(recogniser):
    film = Film()
    heard, _ = watch(recogniser, film.still(6), film.walk("tortoise", 20, start=20), film.still(6))
    assert last_words(heard) == ["unknown"]
    assert heard[0][0] - heard[0][1].start == pytest.approx(10, abs=0.3)


def test_a_quiet_scene_and_black_noise_cost_only_a_look_at_the_start(recogniser):
    film = Film()
    dusk = (film.frame(light=light) for light in np.linspace(1, 0.3, 300))
    heard, passes = watch(recogniser, film.still(5), dusk, film.still(100, light=0.0))
    assert (heard, passes) == watch(recogniser, Film().still(6)) == ([], passes)
    assert passes <= 4


def test_sensor_noise_in_a_dark_1080p_scene_is_no_movement(bundle, data):
    film = Film(background=Image.open(min((data / "ena24").rglob("*.jpg"))).resize((1920, 1080)))
    stream, frames = Stream(bundle.model.settings), [frame for frame, _ in film.still(0.8)]
    episodes = [one for tick in range(100) for one in stream.see(frames[tick % 4], tick / 5)]
    assert ([len(episode.frames) for episode in episodes], stream.recording) == ([2], False)


def test_the_infrared_switch_and_a_flash_raise_no_alert(recogniser, real_film):
    def infrared(pixels):
        return np.repeat(pixels[..., :1], 3, axis=2)

    film = real_film
    night = [film.still(0.4, light=1.8, edit=infrared), film.still(3, light=0.7, edit=infrared)]
    assert watch(recogniser, film.still(3), *night, film.still(0.2, light=2), film.still(3))[0] == []


def test_fog_and_a_passing_shadow_raise_no_alert(recogniser, real_film):
    def shadow_at(x):
        shade = cv2.blur(cv2.ellipse(np.ones((480, 640)), (int(x), 300), (130, 70), 0, 0, 360, 0.6, -1), (25, 25))
        return lambda pixels: (pixels * shade[..., None]).astype(np.uint8)

    film = real_film
    shadow = (film.frame(edit=shadow_at(x)) for x in np.linspace(-130, 770, 40))
    fog = (film.frame(edit=lambda p, d=d: (p * (1 - d) + 190 * d).astype(np.uint8)) for d in np.linspace(0, 0.7, 100))
    assert watch(recogniser, film.still(3), shadow, film.still(6), fog)[0] == []


def test_wind_costs_no_zoom_before_its_episode_ends_and_no_second_episode(recogniser, real_film):
    watcher, zoomed, looked = Watcher(recogniser), set(), set()
    with patch("edge.vision.finding.zoom", wraps=scanner.zoom) as zoom:
        for tick, frame in enumerate(wind((one for one, _ in real_film.still(20)), np.random.default_rng(0))):
            zooms, passes = zoom.call_count, passes_of(recogniser)
            assert not list(watcher.see(frame, tick / 5))
            zoomed |= {tick / 5} if zoom.call_count > zooms else set()
            looked |= {tick / 5} if passes_of(recogniser) > passes else set()
    assert (zoomed, looked) == ({10}, {1.2, 10})


def test_a_ticking_banner_and_a_swaying_branch_then_a_small_animal_are_one_visit(recogniser):
    film = Film()

    def restless(pixels):
        pixels[30:150, 420:600] = np.roll(pixels[30:150, 420:600], int(6 * np.sin(film.now * 3)), axis=1)
        pixels[455:] = 0
        return cv2.putText(pixels, f"21:05:{int(film.now):02}", (9, 475), 0, 0.7, (255, 255, 255), 2)

    reels = (
        film.still(40, edit=restless),
        film.walk("fox", 5, y=250, scale=0.55, edit=restless),
        film.still(20, edit=restless),
    )
    heard, passes = watch(recogniser, *reels)
    assert [visit.verdict.nearest for _, visit in heard][-1:] == ["fox"]
    assert len(last_words(heard)) == 1
    assert passes <= 100  # of 325 frames


def test_a_deer_that_rests_for_two_hours_is_one_alert_and_a_passing_fox_another(recogniser):
    film = Film()

    def rest():
        for number, light in enumerate(np.linspace(1, 0.6, 240)):
            film.now += 30
            yield film.frame(("deer", 30, 40), light=light)
            if number % 80 == 40:  # it stirs
                yield from film.walk("deer", 1, start=42, end=30, y=40, light=light)

    heard, _ = watch(
        recogniser,
        film.still(2),
        film.walk("deer", 4, start=400, end=30, y=40),
        film.still(8, ("deer", 30, 40)),
        rest(),
        film.walk("fox", 4, ("deer", 30, 40), start=640, end=-200, y=260, light=0.6),
        film.still(7, ("deer", 30, 40), light=0.6),
        film.walk("deer", 4, start=30, y=40, light=0.6),
        film.still(7, light=0.6),
    )
    assert last_words(heard) == ["deer", "fox"]


def test_two_animals_of_one_species_are_two_visits(recogniser):
    film = Film()
    passing = [film.walk("badger", 3), film.still(7), film.walk("badger", 3, start=640, end=-200), film.still(6)]
    assert last_words(watch(recogniser, film.still(2), *passing)[0]) == ["badger", "badger"]


def test_an_animal_in_the_first_frame_is_announced_though_it_never_moves(recogniser):
    film = Film()
    assert last_words(watch(recogniser, film.still(30, ("deer", 100, 100)))[0]) == ["deer"]


def test_a_second_animal_three_seconds_behind_the_first_is_its_own_visit(recogniser):
    film = Film()
    reels = film.still(6), film.walk("deer", 3), film.still(3), film.walk("badger", 3), film.still(6)
    assert last_words(watch(recogniser, *reels)[0]) == ["deer", "badger"]


def test_a_stranger_that_takes_a_resting_animals_place_is_announced(recogniser):
    film = Film()
    leaving, coming = film.walk("deer", 3, start=200), film.walk("heron", 3, end=200)
    reels = film.still(20, ("deer", 200, 160)), leaving, coming, film.still(6, ("heron", 200, 160))
    assert last_words(watch(recogniser, *reels)[0]) == ["deer", "unknown"]


def test_wind_in_one_place_does_not_dull_a_subjects_place(bundle):
    film = Film()

    def thumbnail(*animals):
        return thumbnail_of(film.frame(*animals)[0])

    background = Background(thumbnail(), bundle.model.settings)
    stirring = [thumbnail(*[("fox", 20, 40), ("fox", 400, 260)] * (turn % 2)) for turn in range(8)]
    background.learn_wind(stirring, subjects=[Box(0.55, 0.5, 0.45, 0.5)])
    assert [background.differs(thumbnail(("fox", *place))) for place in ((20, 40), (400, 260))] == [False, True]


VERDICTS = [
    Verdict("known", "fox", 1, 0.9),
    Verdict("known", "deer", 1, 0.1),
    Verdict("unknown", "fox", 0, 0),
    Verdict("person"),
]
SCRIPTS = st.lists(
    st.tuples(st.sampled_from(["early", "goes on", "ends"]), st.sets(st.sampled_from(VERDICTS), max_size=3)), max_size=8
)


def announced(script):
    """How each episode ended, with each visit that it gave. Episodes are 3 s apart, and hold the scripted verdicts."""
    pixels = np.random.default_rng(0).integers(60, 120, (96, 128, 3), np.uint8)
    following = pipeline.Pipeline(SimpleNamespace(species=None))
    for tick, (how, verdicts) in enumerate([*script, ("ends", set())]):
        frames = [Frame(3 * tick + offset, b"", thumbnail_of(pixels), decoded=pixels) for offset in (0, 2)]
        found = [Detection(frame, Box(0.1, 0.1, 0.3, 0.3), "animal", 0.1, True, "", 0.5) for frame in frames]
        tracks = [Track(one, found, one.nearest and Appearance(one.nearest)) for one in VERDICTS if one in verdicts]
        with (
            patch.object(pipeline, "find", return_value=Findings(found, True)),
            patch.object(pipeline, "differ", lambda _, first, second: first.features != second.features),
            patch.object(pipeline, "tracks_of", return_value=tracks),
        ):
            for visit in following.visits_in(Episode(frames, early=how == "early", goes_on=how == "goes on")):
                yield how, visit


def test_a_visit_that_ends_while_something_else_keeps_moving_gets_its_whole_duration():
    script = [("goes on", {VERDICTS[0]})] * 3 + [("goes on", set())] * 3
    assert [visit.duration for _, visit in announced(script)] == [2, 8]


@given(SCRIPTS)
def test_whatever_is_seen_revisions_count_up_and_a_visit_is_decided_once(script):
    revisions = {}
    for how, visit in announced(script):
        earlier = revisions.setdefault(visit.id, [])
        assert visit.revision == len(earlier)
        assert visit.verdict.outcome != "empty" or (len(earlier) == 1 and not earlier[0].frame)
        assert visit.verdict.outcome != "unknown" or how != "early"
        if decision := next((one for one in earlier if one.frame), None):
            assert visit.frame is None
            assert visit.verdict == decision.verdict or decision.verdict.outcome == "unknown"
        earlier.append(visit)
    assert all(any(one.frame for one in some) or some[-1].verdict.outcome == "empty" for some in revisions.values())
