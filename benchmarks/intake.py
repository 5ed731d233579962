"""What a card's size costs, apart from recognising it.

    python -m benchmarks.intake BUNDLE

The files are links to a few tiny photos. Time is that of a wake with one new photo, and memory that of `classify`.
"""

import os
import sys
import tempfile
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.measuring import peak_and_seconds
from edge.run import LEDGER
from edge.trail.intake import Intake, stamp_of
from edge.trail.ledger import Ledger
from tests.support.processes import WILDSIGN, Mosquitto, Processes
from wildsign.demo.scenes import draw_background

PER_FOLDER = 9999  # as cameras fill them


def shoot(path, image, number=0):
    exif = Image.Exif()
    exif[306] = f"{datetime.fromisoformat('2025-06-01') + timedelta(minutes=number):%Y:%m:%d %H:%M:%S}"
    image.save(path, exif=exif)
    os.utime(path, (1.7e9, 1.7e9))


def card(folder, count, image):
    for number in range(count):
        place = folder / f"camera{number // PER_FOLDER % 5}" / "DCIM" / f"{100 + number // PER_FOLDER}MEDIA"
        if number % PER_FOLDER == 0:
            place.mkdir(parents=True)
            shoot(first := place / "IMG_0000.JPG", image, number)
        else:
            os.link(first, place / f"IMG_{number % PER_FOLDER:04}.JPG")
    return folder


def as_taken_in(folder, state):
    state.mkdir()
    with closing(Ledger(state / LEDGER)) as ledger:
        intake = Intake(folder, ledger)
        ledger.put_files(
            [(one.name, stamp_of(one.path), True, one.camera, None, None, 0) for one in intake.new_files()]
        )
        intake.finish()


def main(bundle):
    black, scene = Image.new("RGB", (16, 16)), draw_background(np.random.default_rng(0))
    with tempfile.TemporaryDirectory() as temporary, Processes(temporary) as processes:
        scratch, broker = Path(temporary), Mosquitto(processes).start()
        processes.station("--broker", broker.url, "--state", scratch / "station")
        for count in (5000, 500_000):
            folder, state = card(scratch / str(count), count, black), scratch / f"state{count}"
            as_taken_in(folder, state)
            flags = "--bundle", bundle, "--broker", broker.url, "--unit", "ridge", "--state", state, "--source", folder
            runs = []
            for number in range(3):
                shoot(folder / "camera0/DCIM/100MEDIA" / f"NEW_{number}.JPG", scene, 10 * number + 10)
                runs.append(peak_and_seconds(*WILDSIGN, "run", *flags, "--wake-minutes", 60))
            print("A wake over {} files: {:.0f} MB, {:.1f} s".format(count, *np.median(runs, axis=0)), flush=True)
        # Black frames are read, timed and grouped like any others, and need no network. All are of one moment.
        for count in (5000, 100_000):
            peak, seconds = peak_and_seconds(*WILDSIGN, "classify", bundle, card(scratch / f"c{count}", count, black))
            print(f"classify of {count} files: {peak:.0f} MB, {seconds:.0f} s", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
