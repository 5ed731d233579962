import itertools
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from edge.scene import Scene
from edge.watcher import Watcher
from tests.support.films import Film
from wildsign.photos import Box
from wildsign.species import Verdict


def watch(recogniser, *reels):
    """Each revision with the time at which it was announced, and the encoder passes that it all took."""
    watcher, before, heard, now = Watcher(recogniser), recogniser.passes, [], 0
    for frame, now in itertools.chain(*reels):
        heard += [(now, visit) for visit in watcher.see(frame, now)]
    heard += [(now, visit) for visit in watcher.interrupt()]
    return heard, recogniser.passes - before


def last_words(heard):
    return [visit.verdict.species or visit.verdict.outcome for visit in {one.id: one for _, one in heard}.values()]


@pytest.fixture
def real_film(data):
    return Film(background=Image.open(data / "odd-files" / "blank3.jpg").resize((640, 480)))


def test_a_known_animal_is_announced_within_two_seconds_for_eight_passes(recogniser):
    film = Film()
    heard, passes = watch(recogniser, film.still(3), film.walk("deer", 14, start=20), film.still(6))
    assert last_words(heard) == ["deer"]
    assert heard[0][0] - 3 <= 2
    assert passes <= 8
    assert [visit.frame is not None for _, visit in heard] == [False, True, False]
    assert 12 < heard[-1][1].duration <= 14  # it is out of the frame just before its walk ends


def test_unknown_is_said_only_at_the_decision_point(recogniser):
    film = Film()
    heard, _ = watch(recogniser, film.still(3), film.walk("tortoise", 20, start=20), film.still(6))
    assert last_words(heard) == ["unknown"]
    assert heard[0][0] - heard[0][1].start == pytest.approx(10, abs=0.3)


def test_a_quiet_scene_and_black_noise_leave_the_encoder_idle(recogniser):
    film = Film()
    dusk = (film.frame(light=light) for light in np.linspace(1, 0.3, 300))
    assert watch(recogniser, film.still(5), dusk, film.still(100, light=0.0)) == ([], 0)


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
    assert passes <= 24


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


def test_an_animal_in_the_first_frame_does_not_make_its_trail_count_as_wind(recogniser):
    film = Film()
    start = [film.still(0.2, ("deer", 100, 100, 1.0)), film.still(3), film.walk("deer", 3), film.still(8)]
    heard, _ = watch(recogniser, *start, film.walk("deer", 3), film.still(6))
    assert last_words([(now, visit) for now, visit in heard if now > 14]) == ["deer"]


def test_wind_in_one_place_does_not_dull_another_that_stirred_with_it():
    film = Film()
    scene = Scene(*film.frame())
    for frame, now in film.still(1, ("fox", 20, 40), ("fox", 400, 260)):
        scene.see(frame, now)
    scene.forgive(Box(0, 0, 0.5, 1))
    assert scene.see(*film.frame(("fox", 20, 40))) is None
    assert scene.see(*film.frame(("fox", 400, 260))).box.x > 0.5


VERDICTS = [
    Verdict("known", "fox", 1, 0.9),
    Verdict("known", "deer", 1, 0.1),
    Verdict("unknown", "fox", 0, 0),
    Verdict("empty"),
]


@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.sampled_from(["gone", "moving", "still"]), st.integers(1, 60)), max_size=6),
    st.lists(st.sampled_from(VERDICTS), min_size=1, max_size=8),
)
def test_whatever_is_seen_revisions_count_up_and_unknown_is_never_taken_up_later(script, verdicts):
    answers = itertools.cycle(verdicts)
    scripted = SimpleNamespace(
        passes=0,
        model=SimpleNamespace(crops=True),
        look=lambda *_: None,
        backdrop=lambda *_: SimpleNamespace(change=0, without=SimpleNamespace(region=Box(0, 0, 1, 1))),
        appearance=lambda *_: SimpleNamespace(features=None),
        species=SimpleNamespace(judge=lambda _: next(answers)),
    )
    ground = np.random.default_rng(0).integers(60, 120, (96, 128, 3), np.uint8)

    def frames():
        x = 0
        for tick, doing in enumerate(["gone"] + [doing for doing, length in script for _ in range(length)]):
            frame, x = ground.copy(), (x + 7 * (doing == "moving")) % 100
            if doing != "gone":
                frame[40:60, x : x + 20] = 250
            yield frame, tick / 5

    revisions = {}
    for now, visit in watch(scripted, frames())[0]:
        earlier = revisions.setdefault(visit.id, [])
        assert visit.revision == len(earlier)
        assert visit.verdict.outcome != "empty" or earlier
        if visit.verdict.outcome == "unknown" and "unknown" not in earlier:
            assert now - visit.start <= 10.01
        earlier.append(visit.verdict.outcome)
