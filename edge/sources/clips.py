"""A clip's frames, each at its own time."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from edge.sources.stream import FRAME_SECONDS
from wildsign.errors import first_line
from wildsign.images import MAX_PIXELS, DamagedPhotoError, Pixels
from wildsign.listings.metadata import opened_clip

CUT_OFF_SECONDS = 2.0  # that its frames may fall short of the length in its header


def clip_frames(path: Path, interval: float = FRAME_SECONDS) -> Iterator[tuple[float, Pixels]]:
    """Upright, at least `interval` apart. A clip that breaks off gives what it has, and then the error."""
    try:
        with opened_clip(path) as clip:
            if not clip.streams.video:
                raise ValueError("it holds no video")
            stream = clip.streams.video[0]
            decoder = stream.codec_context
            if decoder.width * decoder.height > MAX_PIXELS:
                raise ValueError(f"larger than the limit of {MAX_PIXELS // 1_000_000} megapixels")
            decoder.thread_type = "AUTO"
            step, origin, seconds, due = 1 / float(stream.guessed_rate or 25), None, -1.0, 0.0
            # Most frames are not looked at, so those that no other needs stay undecoded. An AVI times them by count.
            if 4 * step <= interval and clip.format.name != "avi":
                decoder.skip_frame = "NONREF"
            for number, frame in enumerate(clip.decode(stream)):
                stamp = number * step if frame.time is None else frame.time
                origin = stamp if origin is None else origin
                seconds = max(stamp - origin, seconds)
                if seconds >= due - 1e-6:
                    due = seconds + interval
                    pixels = np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))
                    yield seconds, np.ascontiguousarray(pixels, np.uint8)
            if origin is None:
                raise ValueError("it holds no frame")
            # FFmpeg ends a cut-off AVI without a word, but its header still lists every frame.
            if clip.format.name == "avi" and stream.frames * step > seconds + step + CUT_OFF_SECONDS:
                raise ValueError(f"it breaks off after {seconds:.0f} s")
    except Exception as error:  # a decoder that meets odd bytes can raise anything
        cause = getattr(error, "strerror", None) or first_line(error)
        raise DamagedPhotoError(f"not a video that can be read to its end ({cause})") from None
