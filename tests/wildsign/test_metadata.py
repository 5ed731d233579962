import io
import struct
from datetime import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from wildsign.images import DamagedPhotoError, read_image, to_jpeg
from wildsign.listings.metadata import parse_time, reconyx_time, with_time
from wildsign.photos import Photo

TIME = datetime.fromisoformat("2020-03-16 21:05:09")
JPEG = to_jpeg(np.zeros((8, 16, 3), np.uint8))


def time_of(path, **fields):
    photo = with_time(Photo(path, path.name, **fields))
    return None if photo.timed_by_file else photo.time


def with_exif(entries, rest=b""):
    block = b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(entries)) + b"".join(entries) + bytes(4) + rest
    return JPEG[:2] + b"\xff\xe1" + struct.pack(">H", len(block) + 2) + block + JPEG[2:]


@pytest.mark.parametrize(
    "text",
    [
        "2020:03:16 21:05:09",
        b"2020:03:16 21:05:09\0",
        "2020-03-16T21:05:09.000000Z",
        "2020/3/16  9:05:09 PM",
        "2020.03.16 21.05.09 junk",
        "20200316_210509",
        "Mon Mar 16 21:05:09 2020\n",
    ],
)
def test_a_time_as_cameras_spell_it(text):
    assert parse_time(text) == TIME


@pytest.mark.parametrize(
    "text", ["0000:00:00 00:00:00", "    :  :     :  :  ", "2020", "21:05", "03/04/2020 10:00", None]
)
def test_what_is_no_whole_time_or_could_be_two_is_none(text):
    assert parse_time(text) is None


@pytest.mark.parametrize(("in_exif", "tag"), [(True, 36867), (True, 36868), (False, 36867), (False, 306)])
@pytest.mark.parametrize("suffix", ["jpg", "heic", "mpo"])
def test_each_tag_that_holds_a_time(tmp_path, in_exif, tag, suffix):
    exif, path = Image.Exif(), tmp_path / f"x.{suffix}"
    exif.get_ifd(0x8769)[36867] = "0000:00:00 00:00:00"
    (exif.get_ifd(0x8769) if in_exif else exif)[tag] = "2020:03:16 21:05:09"
    if (in_exif, tag) == (False, 36867):
        del exif.get_ifd(0x8769)[tag]
    Image.new("RGB", (64, 32)).save(path, exif=exif.tobytes())
    assert (time_of(path), read_image(path, 32).shape) == (TIME, (32, 64, 3))


def test_reconyx_notes_and_a_clips_own_time(data):
    assert time_of(data / "odd-files" / "reconyx-hc500.jpg") == datetime.fromisoformat("2020-03-16 10:00")
    assert reconyx_time(b"RECONYXH2".ljust(62) + struct.pack("<6H", 9, 5, 21, 16, 3, 2020)) == TIME
    assert reconyx_time(b"RECONYXUF".ljust(59) + struct.pack("<5BH", 9, 5, 21, 16, 3, 2020)) == TIME
    assert time_of(data / "video" / "otter-4k.mp4", is_clip=True) == datetime.fromisoformat("2025-04-22 01:28:37")
    assert time_of(data / "video" / "PICT0074.ASF", is_clip=True) is None  # it says 1970


def test_a_mistyped_tag_does_not_stop_a_photo_from_being_turned():
    entries = [struct.pack("<HHIHH", 0x0112, 3, 1, 6, 0), struct.pack("<HHI4s", 0x011A, 2, 3, b"72")]
    assert read_image(with_exif(entries), 8).shape == (16, 8, 3)


TAGS = st.sampled_from([0x0112, 0x011A, 306, 0x8769, 36867, 36868, 36880, 36881, 37500, 0x8825])
COUNTS = st.sampled_from([0, 1, 2, 4, 20, 2**31])
ENTRIES = st.builds(struct.Struct("<HHII").pack, TAGS, st.integers(0, 13), COUNTS, st.integers(0, 90))
VALUES = (
    st.sampled_from([b"2020:03:16 21:05:09", b"9999:12:31 23:59:59+14:00", b"\x01\xf1", b"RECONYXH2"]) | st.binary()
)


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.lists(ENTRIES, max_size=5), st.lists(VALUES, max_size=4))
def test_whatever_its_metadata_a_photo_is_decoded_and_has_a_time(tmp_path_factory, entries, values):
    path = tmp_path_factory.getbasetemp() / "fuzzed.jpg"
    path.write_bytes(with_exif(entries, b"".join(values)))
    assert sorted(read_image(path, 8).shape) == [3, 8, 16]
    assert 1971 < with_time(Photo(path, "")).time.year < 2200


@given(st.text() | st.from_regex(r"[0-9]{1,4}([-:/ T+.][0-9A-Za-z]{1,4}){1,8}", fullmatch=True), st.text(max_size=6))
def test_any_text_is_a_usable_time_or_none(text, offset):
    time = parse_time(text, offset)
    assert time is None or time.isoformat()


@given(
    st.sampled_from(["JPEG", "PNG", "TIFF", "WEBP", "BMP"]),
    st.lists(st.tuples(st.integers(2, 200), st.integers(0, 255)), max_size=4),
)
def test_any_damage_gives_a_picture_or_its_cause(kind, changes):
    Image.new("RGB", (16, 8)).save(file := io.BytesIO(), kind)
    content = bytearray(file.getvalue())
    for place, value in changes:
        content[place % len(content)] = value
    try:
        assert read_image(bytes(content), 8).shape[2] == 3
    except DamagedPhotoError as error:
        assert str(error)
