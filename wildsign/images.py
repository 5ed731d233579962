"""The one place where photos are decoded. Pillow does it because OpenCV fills a cut-off JPEG with grey."""

import io
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, JpegImagePlugin, UnidentifiedImageError
from pillow_heif import register_heif_opener

from wildsign.errors import first_line

Pixels = NDArray[np.uint8]  # height x width x RGB

FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "HEIF")
MAX_PIXELS = 80_000_000  # trail cameras interpolate up to 64 MP
_UPRIGHT = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

register_heif_opener(thumbnails=False)
# Pillow refuses a whole photo for an odd resolution tag, which nothing here needs.
JpegImagePlugin.JpegImageFile._read_dpi_from_exif = lambda _: None  # type: ignore[method-assign,assignment]
warnings.filterwarnings("ignore", module=r"PIL\.(Tiff|Jpeg)ImagePlugin")  # one for each photo with untidy metadata


class DamagedPhotoError(Exception):
    pass


@contextmanager
def opened(source: Path | bytes) -> Iterator[Image.Image]:
    too_large = f"larger than the limit of {MAX_PIXELS // 1_000_000} megapixels"
    try:
        with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source, formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise DamagedPhotoError(too_large)
            yield image
    except Image.DecompressionBombError:
        raise DamagedPhotoError(too_large) from None
    except UnidentifiedImageError:
        size = len(source) if isinstance(source, bytes) else source.stat().st_size
        raise DamagedPhotoError("not a picture" if size else "the file is empty") from None
    except Exception as error:  # a decoder that meets odd bytes can raise anything
        raise DamagedPhotoError(getattr(error, "strerror", None) or first_line(error)) from None


def read_image(source: Path | bytes, short_side: int) -> Pixels:
    """Decode upright and in RGB. A JPEG is decoded as coarsely as leaves `short_side` pixels."""
    with opened(source) as image:
        scale = short_side / min(image.size)
        image.draft("RGB", (math.ceil(image.width * scale), math.ceil(image.height * scale)))
        image.load()
        # Not Pillow's exif_transpose, which writes every tag back and fails on one that is mistyped.
        with suppress(Exception):
            image = image.transpose(_UPRIGHT[image.getexif()[ExifTags.Base.Orientation]])
        if image.mode.startswith("I"):
            # Deep grey files rarely use all 16 bits, and Pillow would clip them to white.
            deep = np.asarray(image, np.float32)
            image = Image.fromarray((deep * (255 / max(float(deep.max()), 255))).astype(np.uint8))
        return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def to_jpeg(pixels: Pixels, max_bytes: int | None = None) -> bytes:
    image, quality = Image.fromarray(pixels), 85
    while True:
        buffer = io.BytesIO()
        image.save(buffer, "JPEG", quality=quality)
        if max_bytes is None or buffer.tell() <= max_bytes:
            return buffer.getvalue()
        if quality > 40:
            quality -= 15
        else:
            image = image.reduce(2)


def without_colour(pixels: Pixels) -> Pixels:
    return np.repeat(pixels[..., 1:2], 3, axis=2)


def is_infrared(pixels: Pixels) -> bool:
    """Whether the picture has no colour, as a night camera's has not."""
    step = max(min(pixels.shape[:2]) // 24, 1)
    red, green, blue = pixels[::step, ::step].reshape(-1, 3).T.astype(np.int16)
    return bool(((abs(red - green) > 3) | (abs(green - blue) > 3) | (abs(red - blue) > 3)).mean() <= 0.1)
