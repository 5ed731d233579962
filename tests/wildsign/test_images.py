import struct

import numpy as np
import pytest
from PIL import Image

from wildsign.images import DamagedPhotoError, read_image, to_jpeg


@pytest.mark.filterwarnings("ignore:Image size")
def test_a_header_that_claims_a_huge_picture_is_refused_undecoded(tmp_path):
    content = to_jpeg(np.zeros((8, 8, 3), np.uint8))
    for side in (10_000, 20_000):
        at = content.index(b"\xff\xc0") + 5
        (tmp_path / "x.jpg").write_bytes(content[:at] + struct.pack(">HH", side, side) + content[at + 4 :])
        with pytest.raises(DamagedPhotoError, match="80 megapixels"):
            read_image(tmp_path / "x.jpg", 224)


def test_twelve_bit_grey_keeps_its_range(tmp_path):
    Image.fromarray(np.array([[0, 2048, 4095]], np.uint16)).save(tmp_path / "x.png")
    assert read_image(tmp_path / "x.png", 1)[0, :, 0].tolist() == [0, 127, 255]


def test_even_noise_fits_a_byte_limit():
    assert len(to_jpeg(np.random.default_rng(0).integers(0, 256, (320, 320, 3), np.uint8), 15_000)) <= 15_000


def test_odd_real_files_decode_to_the_same_picture(data):
    def grey(suffix):
        return read_image(data / "odd-files" / f"african_elephants{suffix}.jpg", 150).mean(2)

    for suffix in ("_bw", "_cmyk", "_with_exif_orientation"):
        assert np.abs(grey(suffix) - grey("")).mean() < 8
    with pytest.raises(DamagedPhotoError, match="truncated"):
        grey("_truncated_file")
