import csv
import io
import json
import os
import shutil
import subprocess
from dataclasses import replace
from datetime import datetime

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from edge import classify
from edge.backends.base import BackendError
from edge.sources.card import Reading, judge_burst
from edge.sources.clips import clip_frames
from tests.support.films import Film, write_video
from tests.support.processes import needs, wildsign
from wildsign.demo.scenes import draw_photos
from wildsign.listings import read_unlabelled
from wildsign.photos import Photo


@pytest.fixture(scope="module")
def unseen(tmp_path_factory):
    return draw_photos(tmp_path_factory.mktemp("unseen"), {"deer": 1, "badger": 1, "tortoise": 1, "empty": 1}, seed=1)


def burst_of(folder, images, **options):
    for number, image in enumerate(images):
        image.save(folder / f"{number}.jpg", quality=92, **options)
    return tuple(Photo(folder / f"{number}.jpg", str(number)) for number in range(len(images)))


def deer(unseen):
    return [Image.open(photo.path) for photo in next(read_unlabelled(unseen))]


def test_classify_gives_a_line_for_each_visit(bundle_path, unseen):
    result = wildsign("classify", bundle_path, unseen, "--json")
    lines = [json.loads(line) for line in result.stdout.splitlines()]
    assert [(line["outcome"], line["species"], len(line["files"]), line["count"]) for line in lines] == [
        ("known", "deer", 3, 1),
        ("known", "badger", 3, 1),
        ("unknown", None, 3, 1),
        ("empty", None, 3, 0),
    ]
    assert lines[0]["score"] > lines[2]["score"]
    assert lines[3]["score"] is None
    assert "Back end: cpu int8" in result.stderr


def test_csv_and_megadetector_results(bundle_path, unseen, tmp_path):
    folder = shutil.copytree(unseen.parent, tmp_path / "photos")
    (folder / "=cmd.jpg").write_text("x")
    with (folder / "labels.csv").open("a") as listing:
        listing.write("=cmd.jpg,,\n")
    as_csv, as_json = (
        wildsign("classify", bundle_path, folder / "labels.csv", "--format", kind).stdout
        for kind in ("csv", "megadetector")
    )
    rows = list(csv.DictReader(io.StringIO(as_csv)))
    assert (len(rows), rows[0]["species"], rows[-1]["file"], rows[-1]["cause"]) == (
        13,
        "deer",
        "'=cmd.jpg",
        "not a picture",
    )
    document = json.loads(as_json)
    (first,), blank, failed = document["images"][0]["detections"], document["images"][-2], document["images"][-1]
    assert document["classification_categories"][first["classifications"][0][0]] == "deer"
    assert first["bbox"][0] + first["bbox"][2] < 0.6 or first["bbox"][0] > 0.4
    assert document["info"]["detector_metadata"]["typical_detection_threshold"] <= first["conf"] < 1
    assert (blank["detections"], failed["detections"], failed["failure"]) == ([], None, "not a picture")


def test_damaged_files_are_unusable_with_their_cause_and_stay(bundle_path, unseen, tmp_path):
    for photo in sorted(unseen.parent.glob("*.jpg"))[:9]:
        shutil.copy(photo, tmp_path)
    whole = photo.read_bytes()
    (tmp_path / os.fsdecode(b"z\xff.jpg")).write_bytes(whole)
    for name, content in {"cut.jpg": whole[: len(whole) * 6 // 10], "nil.jpg": b"", "text.jpg": b"hello"}.items():
        (tmp_path / name).write_bytes(content)
    Image.new("RGB", (300, 200)).save(tmp_path / "black.jpg")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    visits = list(classify(bundle_path, tmp_path))
    causes = {name: cause for one in visits if one.verdict.outcome == "unusable" for name, cause in one.damaged.items()}
    assert len(visits) == 14
    assert causes.pop("cut.jpg").startswith("image file is truncated")
    assert causes == {
        "nil.jpg": "the file is empty",
        "text.jpg": "not a picture",
        "black.jpg": "the lens shows nothing",
    }
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_exif_orientation_gives_the_same_species(recogniser, unseen, tmp_path, orientation):
    turns = Image.Transpose
    stored = {2: turns.FLIP_LEFT_RIGHT, 3: turns.ROTATE_180, 4: turns.FLIP_TOP_BOTTOM, 5: turns.TRANSPOSE}
    stored |= {6: turns.ROTATE_90, 7: turns.TRANSVERSE, 8: turns.ROTATE_270}
    exif = Image.Exif()
    exif[274] = orientation
    images = [image.transpose(stored[orientation]) if orientation > 1 else image for image in deer(unseen)]
    assert judge_burst(recogniser, burst_of(tmp_path, images, exif=exif))[0].verdict.species == "deer"


def test_grey_and_another_brands_banner_give_the_same_species(recogniser, unseen, tmp_path):
    grey = burst_of(tmp_path, [ImageOps.grayscale(image) for image in deer(unseen)])
    assert judge_burst(recogniser, grey)[0].verdict.nearest == "deer"
    images = deer(unseen)
    for second, image in enumerate(images):
        draw = ImageDraw.Draw(image)
        draw.rectangle((0, 452, 640, 480), "white")
        draw.text((10, 455), f"OTHERCAM 21:05:{second * 17}", "black", font_size=20)
    assert judge_burst(recogniser, burst_of(tmp_path, images))[0].verdict.species == "deer"


def test_copies_of_one_photo_are_judged_like_that_photo(recogniser, unseen, tmp_path):
    moment = datetime.fromisoformat("2026-06-01 21:05")
    burst = tuple(replace(photo, time=moment) for photo in burst_of(tmp_path, deer(unseen)[1:2] * 2))
    assert [next(Reading(part, recogniser.settings).episodes()).one_moment for part in (burst, burst[:1])] == [
        True,
        True,
    ]
    assert judge_burst(recogniser, burst)[0].verdict.species == "deer"


def test_a_burst_in_which_only_the_light_changes_is_empty(recogniser, data, tmp_path):
    scene = Image.open(data / "odd-files" / "blank2.jpg").reduce(4)
    images = [scene, ImageOps.grayscale(scene), scene.point(lambda level: min(level * 1.6, 255))]
    assert judge_burst(recogniser, burst_of(tmp_path, images))[0].verdict.outcome == "empty"


def test_nan_is_a_fault_and_never_an_unknown(recogniser, unseen, monkeypatch):
    monkeypatch.setattr(recogniser.encoder._backend, "run", lambda _: {"features": np.full((1, 384), np.nan)})
    with pytest.raises(BackendError, match="NaN"):
        judge_burst(recogniser, next(read_unlabelled(unseen)))


def test_a_video_file_gives_each_visit_once(bundle_path, tmp_path):
    film = Film()
    write_video(tmp_path / "x.avi", [*film.still(2), *film.walk("deer", 4), *film.still(6), *film.walk("tortoise", 4)])
    visits = list(classify(bundle_path, tmp_path / "x.avi"))
    assert [(one.verdict.species or one.verdict.outcome, int(one.start)) for one in visits] == [
        ("deer", 2),
        ("unknown", 12),
    ]
    (tmp_path / "x.mp4").write_text("no video")
    assert "not a video" in wildsign("classify", bundle_path, tmp_path / "x.mp4", fails=True).stderr


def test_a_clip_whose_title_is_not_utf8_keeps_its_frames_and_its_time(tmp_path):
    tags = "-metadata", b"title=caf\xe9", "-metadata", "date=2020-03-16 21:05:09"
    source = "-v error -f lavfi -i testsrc=duration=1"
    subprocess.run([needs("ffmpeg"), *source.split(), *tags, tmp_path / "clip.avi"], check=True)
    ((clip,),) = read_unlabelled(tmp_path)
    assert (str(clip.time), len([*clip_frames(clip.path)])) == ("2020-03-16 21:05:09", 5)


def test_a_clip_with_frames_that_need_no_decoding_keeps_its_times_and_its_end(tmp_path):
    path, source = tmp_path / "clip.mp4", "-v error -f lavfi -i testsrc=duration=4:rate=30 -pix_fmt yuv420p -bf 3"
    subprocess.run([needs("ffmpeg"), *source.split(), path], check=True)
    times = [seconds for seconds, _ in clip_frames(path)]
    assert (times[0], times[-1] > 3.7, np.diff(times).max() < 0.31) == (0, True, True)
