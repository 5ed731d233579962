import os
import re
import shutil
import subprocess
import sys

import pytest

from station.provision import Authority
from tests.support.processes import ROOT, needs

SYSTEMD = ROOT / "systemd"
SERVICES = ["wildsign-unit.service", "wildsign-wake.service", "wildsign-station.service"]


def run(*command):
    result = subprocess.run(list(map(str, command)), stdin=subprocess.DEVNULL, capture_output=True, text=True)
    return result.returncode, result.stdout + result.stderr


def verify(units, *names):
    """As systemd would load them, with programs that exist here in place of the board's."""
    for path in [*units.rglob("wildsign-*.service"), *units.rglob("*.conf")]:
        if not path.is_symlink():
            text = (
                path.read_text()
                .replace("/opt/wildsign/bin/wildsign", "/bin/true")
                .replace("/opt/wildsign/bin", str(SYSTEMD))
            )
            path.write_text(text)
    return run(needs("systemd-analyze"), "verify", "--recursive-errors=no", *(units / name for name in names))


def test_the_units_verify_and_a_misspelt_key_would_not(tmp_path):
    units = shutil.copytree(SYSTEMD, tmp_path / "units")
    assert verify(units, *SERVICES, "wildsign-wake.timer") == (0, "")
    with (units / "wildsign-.service.d" / "common.conf").open("a") as common:
        common.write("WatchdogSecs=1\n")
    assert verify(units, SERVICES[0])[0] == 1


@pytest.mark.parametrize("service", SERVICES)
def test_each_service_is_hardened_to_3_5_or_better(service):
    status, report = run(needs("systemd-analyze"), "security", "--offline=true", "--threshold=35", SYSTEMD / service)
    assert status == 0, report


def test_the_scripts_pass_shellcheck():
    scripts = [SYSTEMD / name for name in ("install.sh", "wait-for-gpu", "suspend-until-wake")]
    assert run(needs("shellcheck"), *scripts, ROOT / ".ci" / "run") == (0, "")


def board(folder, release):
    (folder / "etc").mkdir(parents=True)
    (folder / "etc" / "nv_tegra_release").write_text(f"# {release}, GCID: 1, BOARD: generic\n")
    return SYSTEMD / "install.sh", "--root", folder


@pytest.mark.parametrize(
    ("release", "name"),
    [("R35 (release), REVISION: 6.1", "JetPack 5"), ("R36 (release), REVISION: 3.0", "JetPack 6.0")],
)
def test_an_old_jetpack_is_refused_by_name(tmp_path, release, name):
    status, message = run(*board(tmp_path, release))
    assert (status, f"runs {name} " in message) == (1, True)


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [
        ('{"format": 1}', "wildsign upgrade"),
        ('{"format": 2, "sha256": {"encoder.weights": "0"}}', "missing or damaged"),
    ],
)
def test_a_bundle_that_would_not_open_is_refused_before_anything_changes(tmp_path, manifest, cause):
    if run("/usr/bin/python3", "-c", "import cv2")[0]:
        pytest.skip("needs the system's python3-opencv")
    (tmp_path / "manifest.json").write_text(manifest)
    (tmp_path / "unit.toml").touch()
    install = board(tmp_path / "root", "R36 (release), REVISION: 4.3")
    status, message = run(*install, "--credentials", tmp_path, "--bundle", tmp_path, "--source", "0")
    assert (status, cause in message, [path.name for path in (tmp_path / "root").iterdir()]) == (1, True, ["etc"])


def test_the_installer_works_offline_twice_and_keeps_the_systems_opencv(tmp_path, bundle_path, training):
    if os.geteuid() or run("/usr/bin/python3", "-c", "import cv2")[0]:
        pytest.skip("needs root, and the system's python3-opencv")
    ignored = shutil.ignore_patterns(".*", "build", "*.egg-info", "tests")
    project, wheels, root = (
        shutil.copytree(ROOT, tmp_path / "project", ignore=ignored),
        tmp_path / "wheels",
        tmp_path / "root",
    )
    pip = sys.executable, "-m", "pip", "--python", "/usr/bin/python3"
    status, log = run(*pip, "wheel", "--wheel-dir", wheels, f"{project}[cpu]", "pip")
    assert status == 0, log
    assert list(wheels.glob("opencv*"))
    place = {"latitude": 1, "longitude": 2, "timezone": "UTC"}
    credentials = Authority.create(tmp_path / "fleet", ["127.0.0.1"], 1).add_unit(unit="ridge", **place)
    install = *board(root, "R36 (release), REVISION: 4.3"), "--wheels", wheels
    settings, units = root / "etc/wildsign", root / "etc/systemd/system"

    status, log = run(
        *install, "--credentials", credentials, "--bundle", bundle_path, "--source", 'rtsp://a:"$b@127.0.0.1/'
    )
    assert status == 0, log
    assert [path.name for path in units.glob("*.wants/*")] == ["wildsign-unit.service"]
    assert r'source = "rtsp://a:\"$b@127.0.0.1/"' in (settings / "unit.toml").read_text()
    assert {(settings / name).stat().st_mode & 0o777 for name in ("unit.toml", "key.pem")} == {0o600}
    assert (settings / "key.pem").stat().st_uid != 0

    (root / "var/lib/wildsign/outbox.sqlite").write_text("kept")
    again = "--credentials", settings, "--bundle", settings / "bundle", "--source", "/media/cards"
    status, log = run(*install, *again, "--low-power", "90", "--suspend", "yes")
    assert status == 0, log
    assert [path.name for path in units.glob("*.wants/*")] == ["wildsign-wake.timer"]
    assert "suspend-until-wake 5400" in (units / "wildsign-wake.service.d/installer.conf").read_text()
    times = re.findall(r"OnCalendar=(.+)", (units / "wildsign-wake.timer.d/installer.conf").read_text())
    assert (len(times), times[1]) == (16, "*-*-01/1 01:30 UTC")
    assert re.search(r"^render:.*wildsign", (root / "etc/group").read_text(), re.MULTILINE)
    assert (root / "var/lib/wildsign/outbox.sqlite").read_text() == "kept"
    assert verify(units, "wildsign-wake.service", "wildsign-wake.timer") == (0, "")

    program = root / "opt/wildsign/bin"
    found = run(program / "python", "-c", "import cv2, numpy; print(cv2.__file__, numpy.__file__)")[1]
    assert [path.startswith("/usr/") for path in found.split()] == [True, True]
    assert ": fox" in run(
        program / "wildsign", "classify", settings / "bundle", training.with_name("visit0-000-1.jpg")
    )[1].replace("unknown, nearest to ", "")
