import signal
import socket
import subprocess
import sys
from contextlib import closing

import cv2
import pytest

from edge.sources.camera import Camera, public_name, routes_to
from tests.support.films import Film, write_video
from tests.support.processes import ROOT, WILDSIGN, RtspServer, eventually, fetch, needs

SYSTEM_PYTHON = "/usr/bin/python3"


@pytest.mark.parametrize(
    "url", ["rtsp://me:hunter2@cam:554/a", "rtsp://me:hu/n@ter2@cam:554", "rtsp://cam:554/user=me&password=hunter2"]
)
def test_a_cameras_public_name_has_no_password(url):
    assert public_name(url) == "rtsp://cam:554"


def test_a_jetson_tries_its_hardware_decoder_before_ffmpeg():
    h264, h265, software = routes_to("rtsp://cam/a", jetson=True)
    assert "rtph264depay ! h264parse ! nvv4l2decoder" in h264.target
    assert "rtph265depay" in h265.target
    assert [software] == routes_to("rtsp://cam/a", jetson=False) == [("rtsp://cam/a", cv2.CAP_FFMPEG)]
    assert routes_to("csi:1", jetson=True)[0].target.startswith("nvarguscamerasrc sensor-id=1 ")


def test_an_imx219_is_asked_for_its_whole_sensor(tmp_path, monkeypatch):
    monkeypatch.setattr("edge.sources.camera.VIDEO_DEVICES", tmp_path)
    assert "width=1920" in routes_to("csi:0", jetson=True)[0].target
    (tmp_path / "video0").mkdir()
    (tmp_path / "video0" / "name").write_text("vi-output, imx219 9-0010")
    assert "width=1640,height=1232" in routes_to("csi:0", jetson=True)[0].target


def test_an_unplugged_camera_and_a_mute_stream_are_reported_and_tried_again(monkeypatch):
    monkeypatch.setattr("edge.sources.camera.OPEN_MILLISECONDS", 500)
    monkeypatch.setattr("edge.sources.camera.STALL_SECONDS", 1)
    with closing(Camera("/dev/video99")) as camera:
        assert eventually(lambda: camera.fault) == "The camera /dev/video99 cannot be opened."
    with socket.create_server(("127.0.0.1", 0)) as mute:
        mute.settimeout(20)
        with closing(Camera(f"rtsp://127.0.0.1:{mute.getsockname()[1]}/a")) as camera:
            connections = [mute.accept()[0] for _ in range(2)]
            assert "cannot be opened" in eventually(lambda: camera.fault)
        for connection in connections:
            connection.close()


def deer_stream(processes):
    film = Film()
    video = write_video(processes.folder / "deer.avi", [*film.still(3), *film.walk("deer", 3), *film.still(4)])
    return RtspServer(processes, video, "-c:v libx264 -preset ultrafast -tune zerolatency -pix_fmt yuv420p -g 5")


def test_a_stalled_stream_is_reported_and_a_restarted_one_resumed(processes, broker, bundle_path, tmp_path):
    stream = deer_stream(processes)
    station = processes.station("--broker", broker.url, "--state", tmp_path / "station")
    flags = "--bundle", bundle_path, "--broker", broker.url, "--unit", "ridge", "--state", tmp_path / "unit"
    unit = processes.start(*WILDSIGN, "run", "--source", stream.url, *flags)
    eventually(lambda: "deer" in [one["species"] for one in station.sightings()], 60)

    stream.server.send_signal(signal.SIGSTOP)
    eventually(lambda: b"Blind: The camera rtsp://127.0.0.1" in fetch(station.url + "units"), 15)
    before = len(station.sightings())
    stream.server.kill()
    stream.server.wait()
    stream.start()
    eventually(lambda: b"Blind" not in fetch(station.url + "units") and len(station.sightings()) > before, 60)
    unit.terminate()
    assert unit.wait(30) == 0
    assert "hunter2" not in unit.output() + station.output()
    assert len(list((tmp_path / "unit" / "evidence").rglob("*.jpg"))) >= 2


GSTREAMER_CHECK = """
import sys, time
import edge.sources.camera
from edge.clock import uptime
edge.sources.camera.STALL_SECONDS = 2
tail = "! " + edge.sources.camera._JETSON_TAIL.replace("nvvidconv", "videoconvert")
camera = edge.sources.camera.Camera(f"rtspsrc location={sys.argv[1]} protocols=tcp latency=200 ! decodebin {tail}")
camera.next_frame(20)
time.sleep(2)
at, frame = camera.next_frame(5)
print(frame.shape, uptime() - at < 1, camera.fault)
camera.close()
camera = edge.sources.camera.Camera(f"videotestsrc is-live=true pattern=checkers-8 {tail}")
camera.next_frame(20)
time.sleep(2.5)
print(camera.fault)
camera.close()
"""


def test_gstreamer_gives_the_newest_frame_and_a_frozen_one_is_noticed(processes):
    probe = "import cv2, sys; print(sys.version_info[:2], cv2.videoio_registry.hasBackend(cv2.CAP_GSTREAMER))"
    found = subprocess.run([needs(SYSTEM_PYTHON), "-c", probe], capture_output=True, text=True).stdout
    if "True" not in found:
        pytest.skip("needs the system's python3-opencv, which has GStreamer")
    libraries = processes.folder / "libraries"
    wanted = "pydantic", "pillow", "pillow-heif", "paho-mqtt", "safetensors", "tomli", "python-dateutil"
    pip = [sys.executable, "-m", "pip", "--python", SYSTEM_PYTHON, "install", "--quiet", "--target", libraries]
    subprocess.run([*pip, *wanted], check=True, capture_output=True)
    check = processes.start(
        SYSTEM_PYTHON, "-c", GSTREAMER_CHECK, deer_stream(processes).url, env={"PYTHONPATH": f"{libraries}:{ROOT}"}
    )
    assert check.wait(90) == 0, check.output()
    assert "(480, 640, 3) True None\n" in check.output()
    assert "The camera (GStreamer) has frozen." in check.output()
