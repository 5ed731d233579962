"""The one place where photos are decoded. Pillow does it because OpenCV fills a cut-off JPEG with grey."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

Pixels = NDArray[np.uint8]  # height x width x RGB

SUFFIXES = {".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp"}
FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP")
MAX_PIXELS = 80_000_000  # trail cameras interpolate up to 64 MP


class DamagedPhotoError(Exception):
    pass


@contextmanager
def _opened(source: Path | bytes) -> Iterator[Image.Image]:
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
    except (OSError, ValueError, SyntaxError) as error:
        raise DamagedPhotoError(getattr(error, "strerror", None) or str(error)) from None


def read_image(source: Path | bytes, short_side: int) -> Pixels:
    """Decode upright and in RGB. A JPEG is decoded as coarsely as leaves `short_side` pixels."""
    with _opened(source) as image:
        scale = short_side / min(image.size)
        image.draft("RGB", (math.ceil(image.width * scale), math.ceil(image.height * scale)))
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith("I"):
            # Deep grey files rarely use all 16 bits, and Pillow would clip them to white.
            deep = np.asarray(image, np.float32)
            image = Image.fromarray((deep * (255 / max(deep.max(), 255))).astype(np.uint8))
        return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def exif_time(path: Path) -> datetime | None:
    """When the photo was taken. It has no zone unless the camera recorded one."""
    with suppress(DamagedPhotoError), _opened(path) as image:
        tags = image.getexif().get_ifd(ExifTags.IFD.Exif)
        taken = str(tags.get(ExifTags.Base.DateTimeOriginal, "")).strip("\0 ")
        offset = str(tags.get(ExifTags.Base.OffsetTimeOriginal, "")).strip("\0 :")
        return datetime.fromisoformat(taken.replace(":", "-", 2) + offset)
    return None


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
