import json
import os
import unicodedata
from datetime import datetime, timedelta

import pytest
from PIL import Image

from wildsign.errors import WildsignError
from wildsign.listings import read_labelled, read_unlabelled
from wildsign.listings.bursts import MAX_FILES, group_bursts
from wildsign.listings.cameras import camera_of
from wildsign.photos import Photo


def photo(path, taken=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    exif = Image.Exif()
    if taken:
        exif.get_ifd(0x8769)[36867] = taken
    Image.new("RGB", (8, 8)).save(path, "JPEG", exif=exif)


def outline(bursts):
    return [(burst[0].label, [one.path.name for one in burst]) for burst in bursts]


@pytest.fixture
def listing(tmp_path):
    for name in ("a/1.jpg", "a/2.jpg", "a/é.jpg"):
        photo(tmp_path / name)

    def write(text, encoding="utf-8"):
        (tmp_path / "labels.CSV").write_bytes(text.encode(encoding))
        return tmp_path / "labels.CSV"

    return write


CLEAN = "file,label,sequence\na/1.jpg,red fox,s\na/2.jpg,red fox,s\na/é.jpg,élan,t\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Survey 2026,,\n\n" + CLEAN.replace("s\n", "s\n,,\n\n"),
        CLEAN.replace("file,label,sequence", "File Name,Species,Sequence"),
        CLEAN.replace("a/", "a\\"),
        CLEAN.replace("2.jpg,red fox", "2.jpg,red_fox"),
        CLEAN + "file,label,sequence\na/1.jpg,red fox,s\n",
        unicodedata.normalize("NFD", CLEAN),
    ],
)
def test_a_csv_as_people_save_it_reads_like_a_clean_one(listing, text):
    assert outline(read_labelled(listing(text))) == [("red fox", ["1.jpg", "2.jpg"]), ("élan", ["é.jpg"])]


@pytest.mark.parametrize(
    ("text", "encoding", "cause"),
    [
        (CLEAN, "cp1252", "CSV UTF-8"),
        (CLEAN, "utf-16", "CSV UTF-8"),
        ("name,label\na/1.jpg,fox\n", "utf-8", "no `file` column"),
        ("file\na/1.jpg\n", "utf-8", "has a label"),
        ("file,label\nb/1.jpg,fox\n", "utf-8", "relative to the listing"),
        ("file,label\na/1.jpg,fox, red\n", "utf-8", "Line 2"),
        ("file,label,time\na/1.jpg,fox,01/02/2026 10:00\n", "utf-8", "day or its month first"),
        ("file,label,time\na/1.jpg,fox,10:00\n", "utf-8", "not a date and time"),
        ("file,label\na/1.jpg," + "x" * 70, "utf-8", "at most 64 bytes"),
    ],
)
def test_an_unclear_csv_gets_its_cause_named(listing, text, encoding, cause):
    with pytest.raises(WildsignError, match=cause):
        read_labelled(listing(text, encoding))


@pytest.mark.parametrize(
    "times",
    [
        ("2026-02-01 21:05", "2026-02-13T08:00:00"),
        ("2026:02:01 21:05:00", "2026/02/13 08:00"),
        ("01.02.2026 21:05", "13.02.2026 08:00"),
        ("2/1/26 9:05 PM", "2/13/26 8:00 AM"),
        ("46054.878472222", "46066.333333333"),
        ("1 Feb 2026 21:05", "13-Feb-2026 08:00"),
    ],
)
def test_the_whole_column_settles_how_dates_are_spelt(listing, times):
    bursts = read_labelled(listing("file,label,time\na/1.jpg,fox,{}\na/2.jpg,fox,{}\n".format(*times)))
    assert [burst[0].time for burst in bursts] == [
        datetime.fromisoformat(f"2026-02-{t}") for t in ("01 21:05", "13 08:00")
    ]


def test_a_site_in_another_spelling_is_the_same_camera(listing):
    text = "file,label,site,time\na/1.jpg,fox,North Gate,2026-02-01 21:05\na/2.jpg,fox,north_gate.,2026-02-01 21:05\n"
    assert outline(read_labelled(listing(text))) == [("fox", ["1.jpg", "2.jpg"])]


def test_folders_give_labels_and_exif_gives_bursts(tmp_path):
    for name, taken in {
        "Red Fox/1.JPG": "2026:01:01 10:00:00",
        "Red Fox/2.JPG": "2026:01:01 10:00:50",
        "Red Fox/3.JPG": "2026:01:01 10:02:00",
        "Red Fox/._1.JPG": None,
        "red fox/4.jpg": "0000:00:00 00:00:00",
        "Human/5.jpeg": None,
        "unknown/6.jpg": None,
    }.items():
        photo(tmp_path / name, taken)
    (tmp_path / "Red Fox" / "Thumbs.db").write_text("x")
    (tmp_path / "Red Fox" / "loop").symlink_to(tmp_path)
    assert outline(read_labelled(tmp_path)) == [
        ("person", ["5.jpeg"]),
        ("Red Fox", ["1.JPG", "2.JPG"]),
        ("Red Fox", ["3.JPG"]),
        ("Red Fox", ["4.jpg"]),
    ]
    assert {one.label for burst in read_unlabelled(tmp_path) for one in burst} == {None}


def test_empty_frames_stay_in_their_animals_visit_and_two_animals_part(listing):
    one = listing("file,label,sequence\na/1.jpg,fox,s\na/2.jpg,empty,s\n")
    assert outline(read_labelled(one)) == [("fox", ["1.jpg", "2.jpg"])]
    two = listing("file,label,sequence\na/1.jpg,fox,s\na/2.jpg,deer,s\na/é.jpg,fox,t\na/é.jpg,deer,t\n")
    assert outline(read_labelled(two)) == [("fox", ["1.jpg"]), ("deer", ["2.jpg"])]


def test_megadetector_gives_each_photo_its_surest_box(listing, tmp_path):
    found = [{"conf": 0.5, "bbox": [0, 0, 0.5, 0.5]}, {"conf": 0.9, "bbox": [0.1, 0.2, 0.3, 0.4]}]
    images = [{"file": "a\\1.jpg", "detections": found}, {"file": "a/2.jpg", "failure": "x", "detections": None}]
    (tmp_path / "md.json").write_text(json.dumps({"images": images}))
    first, second = read_labelled(listing(CLEAN), tmp_path / "md.json")[0]
    assert (first.box, second.box) == ((0.1, 0.2, 0.3, 0.4), None)


@pytest.mark.parametrize("text", ["{", "[]", '{"images": 3}', '{"images": [{}]}', "[" * 100_000, '{"resources": []}'])
def test_broken_json_gets_a_sentence(tmp_path, text):
    (tmp_path / "x.json").write_text(text)
    with pytest.raises(WildsignError, match=r"x\.json"):
        read_labelled(tmp_path / "x.json")


def test_a_huge_listing_is_refused_unread(tmp_path):
    with (tmp_path / "x.csv").open("wb") as file:
        file.truncate(1_000_000_001)
    with pytest.raises(WildsignError, match="limit of 1 GB"):
        read_labelled(tmp_path / "x.csv")


@pytest.mark.parametrize(
    ("folders", "camera"),
    [
        ("north/DCIM/100MEDIA", "north"),
        ("DCIM/100ABCDE", ""),
        ("north/101EK113", "north"),
        ("north/MISC", "north"),
        ("101NORTH", "101NORTH"),
        ("site 1/cam A/2025-06-01", "site 1/cam A"),
        ("2025/06/01/north", "north"),
        ("north/01.06.2025/Videos", "north"),
        ("north/June 2025", "north"),
        ("north/20250601_20250630", "north"),
        ("site/02", "site/02"),
        ("2014", "2014"),
        ("Marsh 2025", "Marsh 2025"),
        ("card1", "card1"),
    ],
)
def test_a_camera_is_its_folder_less_dates_and_a_cards_own_folders(folders, camera):
    assert camera_of(folders.split("/")) == camera


def test_a_site_and_a_camera_column_make_two_cameras_and_na_is_no_sequence(listing):
    rows = "a/1.jpg,x,A,NA,2026-02-01 21:05", "a/2.jpg,X.,B,NA,2026-02-01 21:05", "a/é.jpg,x,B,NA,2026-02-02 21:05"
    bursts = read_unlabelled(listing("\n".join(["file,site,camera,sequence,time", *rows])))
    assert [(len(burst), burst[0].site, burst[0].camera) for burst in bursts] == [(1, "x", f"x/{one}") for one in "ABB"]


def lengths(tmp_path, seconds):
    start = datetime.fromisoformat("2026-01-01")
    photos = [Photo(tmp_path, str(number), time=start + timedelta(seconds=at)) for number, at in enumerate(seconds)]
    return [len(burst) for burst in group_bursts(photos)]


def test_a_burst_is_bounded_and_is_cut_at_its_longest_pause(tmp_path):
    assert lengths(tmp_path, [0, 50, 100, 150, 200, 259, 299, 300, 301, 302]) == [5, 5]
    assert lengths(tmp_path, range(0, 720, 60)) == [6, 6]
    assert lengths(tmp_path, [0] * (2 * MAX_FILES + 1)) == [MAX_FILES, MAX_FILES, 1]


@pytest.mark.parametrize(
    ("seconds", "expected"),
    [([0, 1, 2, 900, 902], [3, 2]), ([0, 0.01, 0.02], [1] * 3), (range(12), [1] * 12)],
)
def test_files_times_make_a_burst_only_if_a_camera_could_have_written_them(tmp_path, seconds, expected):
    for number, at in enumerate(seconds):
        photo(tmp_path / f"{number:02}.jpg")
        os.utime(tmp_path / f"{number:02}.jpg", (1e9 + at,) * 2)
    assert [len(burst) for burst in read_unlabelled(tmp_path)] == expected


def test_a_camtrap_table_names_its_bad_line_and_obeys_the_limit(listing, tmp_path):
    resources = [{"name": name, "path": f"{name}.csv"} for name in ("media", "observations")]
    (tmp_path / "datapackage.json").write_text(json.dumps({"resources": resources}))
    (tmp_path / "observations.csv").write_text("observationID,mediaID,eventID,bboxX\no,m,NA,NA\n")
    media = "mediaID,deploymentID,timestamp,filePath,fileMediatype\nm,d,2026-02-01T21:05:00Z,a/1.jpg,image/jpeg\n"
    (tmp_path / "media.csv").write_text(media)
    assert [(one.sequence, one.camera) for (one,) in read_unlabelled(tmp_path)] == [("", "d")]
    (tmp_path / "media.csv").write_text(media + "n,d,soon,a/2.jpg,image/jpeg\n")
    with pytest.raises(WildsignError, match=r"Line 3 of .*media\.csv"):
        read_unlabelled(tmp_path)
    os.truncate(tmp_path / "media.csv", 1_000_000_001)
    with pytest.raises(WildsignError, match=r"media\.csv is over the limit"):
        read_unlabelled(tmp_path)


def test_real_coco_and_camtrap_listings(data):
    coco = read_labelled(data / "missouri" / "coco.json")
    assert len(coco) == 100
    assert coco[0][0].box == pytest.approx([373.7 / 640, 498.4 / 640, 90.3 / 640, 124.4 / 640])
    assert all(burst[0].box for burst in read_labelled(data / "ena24" / "coco_annotations.json"))
    (heron,) = read_labelled(data / "mica")
    assert (heron[0].label, len(heron), heron[0].time.isoformat()) == ("Ardea", 10, "2021-04-11T20:43:09+01:00")
