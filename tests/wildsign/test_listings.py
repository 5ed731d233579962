import json
import unicodedata
from datetime import datetime

import pytest
from PIL import Image

from wildsign.errors import WildsignError
from wildsign.listings import read_labelled, read_unlabelled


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


def test_real_coco_and_camtrap_listings(data):
    coco = read_labelled(data / "missouri" / "coco.json")
    assert len(coco) == 100
    assert coco[0][0].box == pytest.approx([373.7 / 640, 498.4 / 640, 90.3 / 640, 124.4 / 640])
    assert all(burst[0].box for burst in read_labelled(data / "ena24" / "coco_annotations.json"))
    (heron,) = read_labelled(data / "mica")
    assert (heron[0].label, len(heron), heron[0].time.isoformat()) == ("Ardea", 10, "2021-04-11T20:43:09+01:00")
