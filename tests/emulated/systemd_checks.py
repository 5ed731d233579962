"""`python3 dev.py systemd`: the installer and the services under a real systemd, with the stand-in for TensorRT.

The checks share one machine, and each begins where the one before it ended.
"""

import json
import shutil
import sys
import time

import numpy as np
import pytest
from PIL import Image
from torch import nn

from export import export_model
from tests.emulated.debian import call, copy_project
from tests.emulated.machine import STICK, Machine, system_disk
from tests.support.processes import Processes, wildsign
from wildsign.demo.scenes import draw_photos
from wildsign.listings import read_labelled

UNIT, WAKE, STATION = "wildsign-unit.service", "wildsign-wake.service", "wildsign-station.service"
TIMER, COUNT_SUSPENDS = "wildsign-wake.timer", "cat /sys/power/suspend_stats/success"
SPECIES = ["fox", "deer", "badger"]
CAMERA = "videotestsrc is-live=true ! video/x-raw,format=BGR,width=320,height=240,framerate=2/1 ! appsink"
INSTALL = "project/systemd/install.sh --wheels wheels"


def tinted_photos(folder, visits, seed):
    """Each species has a colour of its own, so that a model of one layer knows them."""
    listing = draw_photos(folder, visits, seed)
    for burst in read_labelled(listing):
        for photo in burst:
            tint = np.where([name == photo.label for name in SPECIES], 1, 0.3)
            Image.fromarray((np.asarray(Image.open(photo.path)) * tint).astype(np.uint8)).save(photo.path)
    return listing


def pack(stick, scratch):
    """All that the machine needs, since it has no network."""
    model, photos = scratch / "colours.onnx", tinted_photos(scratch / "photos", dict.fromkeys(SPECIES, 8), 0)
    export_model(nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten()), nn.Identity(), model, classes=SPECIES, size=32)
    wildsign("calibrate", photos, "--model", model, "--detector", "none", "--out", stick / "bundle")
    for seed, name in enumerate(["fox", "deer"], 1):
        tinted_photos(stick / "visits" / name, {name: 1}, seed).unlink()

    wildsign("provision", stick / "fleet", "--host", "127.0.0.1")
    wildsign("provision", stick / "fleet", "--unit", "ridge", "--latitude=1", "--longitude=2", "--timezone", "UTC")
    configuration = stick / "fleet/broker/mosquitto.conf"
    configuration.write_text(configuration.read_text().replace(str(stick), STICK))

    project, wheels = copy_project(stick / "project"), stick / "wheels"
    pip, debians = (sys.executable, "-m", "pip"), ("--python-version=3.11", "--only-binary=:all:", "numpy==1.24.2")
    call(*pip, "wheel", "--no-deps", "--wheel-dir", scratch, project)
    (wheel,) = scratch.glob("wildsign-*.whl")
    call(*pip, "download", "--dest", wheels, *debians, f"{wheel}[cpu]", "pip")
    # The station's own libraries lie apart, so that the unit is shown to work without them.
    call(*pip, "install", "--target", stick / "station-libraries", *debians, f"{wheel}[station]")
    shutil.rmtree(stick / "station-libraries/cv2")


class Board(Machine):
    def show(self, service, name):
        return self.run(f"systemctl show --value --property {name} {service}")

    def journal(self, *services):
        """Since the present check began."""
        return self.run(f"journalctl --output cat --cursor '{self.cursor}' --unit {' --unit '.join(services)}")

    def until(self, condition, seconds=300):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert time.monotonic() < deadline, self.run("journalctl --lines 60")
            time.sleep(3)  # asking costs the emulated processor dearly
        return result

    def until_logged(self, service, text):
        self.until(lambda: text in self.journal(service))

    def until_restarted(self, pid):
        self.until(lambda: self.show(UNIT, "MainPID") != pid and self.show(UNIT, "SubState") == "running")

    def sightings(self):
        return json.loads(self.run("curl --silent http://127.0.0.1:8750/api/sightings"))["sightings"]

    def species_from_cards(self):
        return sorted(sighting["nearest"] for sighting in self.sightings() if sighting["camera"])

    def photograph(self, name):
        self.run(f"mkdir -p /media/cards; cp -r --preserve=timestamps visits/{name} /media/cards")

    def start_building(self, faults, limits=""):
        self.run(f"""
            systemctl stop {UNIT}
            rm -rf /var/lib/wildsign/.cache/wildsign/engines
            mkdir -p /run/systemd/system/{UNIT}.d
            printf '[Service]\nEnvironment=STANDIN_FAULTS={faults}\n{limits}' >/run/systemd/system/{UNIT}.d/faults.conf
            systemctl daemon-reload
            systemctl start --no-block {UNIT}""")


@pytest.fixture(scope="module")
def machine(workshop, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("vm")
    pack(scratch / "stick", scratch)
    with Processes(scratch) as processes:
        machine = Board.boot(processes, system_disk(workshop), scratch / "stick")
        machine.run(f"""
            systemctl is-system-running --wait
            cp -r project/tests/support/standin/* /usr/lib/python3/dist-packages
            systemd-run --unit broker mosquitto -c {STICK}/fleet/broker/mosquitto.conf""")
        yield machine


@pytest.fixture
def board(machine):
    machine.cursor = json.loads(machine.run("journalctl --lines 1 --output json"))["__CURSOR"]
    return machine


def test_a_first_install_builds_an_engine_and_watches_in_its_sandbox(board):
    board.run(f"{INSTALL} --credentials fleet/units/ridge --bundle bundle --source '{CAMERA}'")
    board.until_restarted("0")
    board.until_logged(UNIT, "Connected to the broker")
    assert "Back end: tensorrt fp16" in board.journal(UNIT)
    pid = board.show(UNIT, "MainPID")
    assert board.run(f"stat --format %U /proc/{pid}; grep Seccomp: /proc/{pid}/status") == "wildsign\nSeccomp:\t2"


def test_the_station_starts_as_a_service_and_the_guides_doctor_passes(board):
    board.run(f"""
        cp project/systemd/{STATION} /etc/systemd/system
        cp -r fleet/station /etc/wildsign
        sed -E 's|"(\\w+.pem)"|"station/\\1"|' fleet/station/station.toml >/etc/wildsign/station.toml
        chown -R wildsign /etc/wildsign
        mkdir /etc/systemd/system/{STATION}.d
        printf '[Service]\nEnvironment=PYTHONPATH={STICK}/station-libraries' >/etc/systemd/system/{STATION}.d/path.conf
        systemctl daemon-reload
        systemctl start {STATION}
        systemctl stop {UNIT}""")
    assert board.show(UNIT, "Result") == "success"
    found = board.run("runuser -u wildsign -- /opt/wildsign/bin/wildsign doctor --config /etc/wildsign/unit.toml")
    assert ("tensorrt fp16" in found, "Building" in found) == (True, False)  # it found the service's engine
    board.run(f"systemctl start {UNIT}")


def test_a_killed_unit_starts_again_with_the_engine_that_it_has(board):
    pid = board.show(UNIT, "MainPID")
    board.run(f"kill -KILL {pid}")
    board.until_restarted(pid)
    assert "tensorrt fp16" in (journal := board.journal(UNIT))
    assert "Building" not in journal
    board.until(board.sightings)  # the test picture has a corner of moving noise


def test_the_watchdog_is_fed_and_restarts_a_unit_that_hangs(board):
    pid, fed = board.show(UNIT, "MainPID"), set()
    board.until(lambda: fed.add(board.show(UNIT, "WatchdogTimestampMonotonic")) or len(fed) > 2, 60)
    assert board.show(UNIT, "MainPID") == pid
    board.run(f"kill -STOP {pid}")
    board.until_restarted(pid)
    assert "Failed with result 'watchdog'" in board.journal(UNIT)
    assert (board.show(STATION, "NRestarts"), board.show(STATION, "SubState")) == ("0", "running")


def test_a_stop_during_a_build_is_prompt_and_counts_as_no_failure(board):
    board.start_building("slow")
    board.until_logged(UNIT, "Building")
    board.run(f"systemctl stop {UNIT}", seconds=30)
    assert (board.show(UNIT, "Result"), board.journal(UNIT).count("Building")) == ("success", 1)
    assert board.run("ls -A /var/lib/wildsign/.cache/wildsign/engines") == ""


def test_a_builder_that_the_kernel_kills_for_memory_leaves_the_unit_running(board):
    board.start_building("greedy", "MemoryMax=500M")
    board.until_logged(UNIT, "Back end: cpu")
    board.until_restarted("0")
    assert "killed by the OOM killer" in board.journal(UNIT)
    assert board.show(UNIT, "NRestarts") == "0"
    board.run(f"rm -r /run/systemd/system/{UNIT}.d /var/lib/wildsign/.cache")


def test_a_wake_that_overruns_is_followed_by_the_next_before_the_board_suspends(board):
    board.photograph("fox")
    installed = "--credentials /etc/wildsign --bundle /etc/wildsign/bundle"
    board.run(f"{INSTALL} {installed} --source /media/cards --low-power 2 --suspend yes")
    assert board.show(UNIT, "ActiveState") == "inactive"
    board.until(lambda: board.show(WAKE, "MainPID") != "0")
    pid = board.show(WAKE, "MainPID")
    board.run(f"kill -STOP {pid}; sleep $((121 - $(date +%s) % 120)); kill -CONT {pid}")
    time.sleep(120)  # a question that is under way when the machine suspends may be lost
    board.until_logged("systemd-suspend", "returned from sleep")
    awake = board.journal(WAKE, "systemd-suspend").partition("Entering sleep")[0]
    assert (awake.count(f"Starting {WAKE}"), awake.count(f"{WAKE}: Deactivated successfully")) == (2, 2)
    assert board.species_from_cards() == ["fox"]


def test_the_timer_resumes_the_board_on_time_and_stopping_it_keeps_the_board_awake(board):
    board.run(f"systemctl stop {TIMER}")
    began = board.run(f"date +%s --date '{board.show(WAKE, 'InactiveExitTimestamp')}'")
    assert int(began) % 120 < 10  # the spare alarm is later, by as long as two wakes took
    board.until(lambda: board.show(WAKE, "ActiveState") == "inactive")
    assert board.run(f"sleep 15; {COUNT_SUSPENDS}") == "1"


def test_an_upgrade_during_a_wake_ends_it_without_suspending_and_keeps_the_outbox(board):
    board.photograph("deer")
    board.run(f"systemctl stop {STATION}; echo 'send_seconds = 900' >>/etc/wildsign/unit.toml")
    board.run(f"systemctl start {TIMER} {WAKE}")
    board.until_logged(WAKE, "Alert")
    board.run(f"rm -r /media/cards/*; {INSTALL} --credentials fleet/units/ridge --bundle bundle --source '{CAMERA}'")
    assert (board.show(WAKE, "ActiveState"), board.show(WAKE, "Result")) == ("inactive", "success")
    board.run(f"systemctl start {STATION}")
    board.until(lambda: board.species_from_cards() == ["deer", "fox"])
    assert board.run(COUNT_SUSPENDS) == "1"


def test_the_unit_starts_at_boot(board):
    boot = board.run("cat /proc/sys/kernel/random/boot_id; systemd-run --quiet --on-active=2 systemctl reboot")
    time.sleep(30)
    board.until(lambda: board.run("cat /proc/sys/kernel/random/boot_id") != boot)
    board.until_restarted("0")
    assert board.show(TIMER, "ActiveState") == "inactive"
