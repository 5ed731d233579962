"""What video costs: a clip, a quiet stream over RTSP, and ten minutes of wind or rain. Run it on an idle computer.

    python -m benchmarks.live BUNDLE DATA [clip] [quiet] [weather]

The scene is a real empty photo. The wind, the rain and the deer are drawn over it.
"""

import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from benchmarks.measuring import peak_and_seconds, timed
from edge.run import started_unit, watch_camera
from edge.sources.camera import Camera
from edge.sources.card import judge_burst
from edge.sources.live import Watcher
from edge.vision.recogniser import Recogniser
from tests.support.films import RATE, Film
from tests.support.nuisances import rain, wind
from tests.support.processes import WILDSIGN, Processes, RtspServer
from tests.support.records import unit_settings
from wildsign.bundle import load_bundle
from wildsign.listings import read_unlabelled

CAMERA_RATE = 25
QUIET_SECONDS, WEATHER_SECONDS = 30, 600


def film_of(data, size):
    return Film(background=Image.open(data / "odd-files" / "blank2.jpg").convert("RGB").resize(size))


def encoded(frames, path):
    """As a camera writes it: H.264 at 25 frames a second, with a sensor's noise in each."""
    source = f"-v error -f rawvideo -pix_fmt rgb24 -s 1920x1080 -r {RATE} -i -"
    target = f"-vf fps={CAMERA_RATE},noise=alls=4:allf=t -pix_fmt yuv420p -preset veryfast -g 50 -b:v 6M {path}"
    with subprocess.Popen(["ffmpeg", *source.split(), *target.split()], stdin=subprocess.PIPE) as ffmpeg:
        for frame, _ in frames:
            ffmpeg.stdin.write(frame.tobytes())
    return path


def decoding(source, frames=10**9):
    """The processor's seconds for reading it as any OpenCV program would."""
    capture = cv2.VideoCapture(str(source))
    capture.read()
    seconds = timed(lambda: all(capture.read()[0] for _ in range(frames)), time.process_time)
    capture.release()
    return seconds


def clip(bundle, data, scratch):
    film = film_of(data, (1920, 1080))
    path = encoded(
        [*film.walk("deer", 8, start=200, end=1900, y=400, scale=1.6), *film.still(12)], scratch / "deer.mp4"
    )
    with closing(Recogniser(bundle.model, bundle.species)) as recogniser:
        ours = timed(lambda: judge_burst(recogniser, next(read_unlabelled(path))), time.process_time)
        passes = f"{recogniser.detector.passes} detector and {recogniser.encoder.passes} encoder passes"
    peak, _ = peak_and_seconds(*WILDSIGN, "classify", bundle.folder, path)
    print(f"A 20 s clip with an animal: {ours / decoding(path):.2f} times decoding, {passes}, {peak:.0f} MB")


def quiet(bundle, data, scratch):
    with Processes(scratch) as processes:
        url = RtspServer(processes, encoded(film_of(data, (1920, 1080)).still(4), scratch / "quiet.mp4"), "-c copy").url
        bare, stop = decoding(url, QUIET_SECONDS * CAMERA_RATE), threading.Event()
        with (
            started_unit(unit_settings(scratch / "unit", bundle=bundle.folder)) as unit,
            closing(Camera(url)) as camera,
        ):
            watching = threading.Thread(target=watch_camera, args=(unit, camera, stop))
            watching.start()
            time.sleep(15)  # its first frames are examined, in case something is already there
            before = sum(network.passes for network in unit.recogniser.networks)
            ours = timed(lambda: time.sleep(QUIET_SECONDS), time.process_time)
            passes = sum(network.passes for network in unit.recogniser.networks) - before
            stop.set()
            watching.join()
    print(f"A quiet stream over RTSP: {ours / bare:.2f} times decoding, {passes} passes of any model")


def weather(bundle, data, _):
    for nuisance in (wind, rain):
        film, times = film_of(data, (640, 480)), []
        reel = (film.still(WEATHER_SECONDS * 0.6), film.walk("deer", 5), film.still(WEATHER_SECONDS * 0.4 - 5))
        frames = nuisance((frame for part in reel for frame, _ in part), np.random.default_rng(0))
        with closing(Recogniser(bundle.model, bundle.species)) as recogniser:
            watcher, visits = Watcher(recogniser), {}
            for tick, frame in enumerate(frames):
                began = time.perf_counter()
                visits |= {visit.id: visit for visit in watcher.see(frame, tick / RATE)}
                times.append(time.perf_counter() - began)
            passes = recogniser.detector.passes
        found = [round(visit.start) for visit in visits.values() if visit.count]
        print(
            f"Ten minutes of {nuisance.__name__}: {passes} detector passes, {passes / len(times):.1%} of the frames "
            f"looked at and {passes / WEATHER_SECONDS / CAMERA_RATE:.1%} of a camera's; "
            f"visits at {found} s, and the deer came at {WEATHER_SECONDS * 0.6:.0f}; "
            f"{1000 * np.median(times):.2f} ms for a usual frame"
        )


if __name__ == "__main__":
    bundle_path, data_path, *chosen = sys.argv[1:]
    for part in (clip, quiet, weather):
        if part.__name__ in chosen or not chosen:
            with tempfile.TemporaryDirectory() as temporary:
                part(load_bundle(Path(bundle_path)), Path(data_path), Path(temporary))
