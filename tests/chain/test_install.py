import shutil
import subprocess
import sys

import tomli
from packaging.requirements import Requirement

from tests.support.processes import ROOT, fetch
from wildsign.demo.scenes import draw_photos


def run(*command, cwd):
    return subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)


def test_an_install_from_git_runs_unit_and_station_outside_the_checkout(bundle_path, processes, broker, tmp_path):
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "build", "*.egg-info"))
    identity = "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "test"]):
        assert run("git", *command, cwd=source).returncode == 0
    run(sys.executable, "-m", "venv", "--without-pip", "env", cwd=tmp_path)
    program = tmp_path / "env" / "bin" / "wildsign"

    def install(extras):
        pip = sys.executable, "-m", "pip", "--python", program.with_name("python"), "install", "--no-compile"
        result = run(*pip, f"wildsign{extras} @ git+file://localhost{source}", cwd=tmp_path)
        assert result.returncode == 0, result.stderr

    install("")
    photos = draw_photos(tmp_path / "photos", {"deer": 1}, seed=1)
    assert "pip install '.[cpu]'" in run(program, "classify", bundle_path, photos, cwd=tmp_path).stderr
    assert "pip install '.[train]'" in run(program, "calibrate", photos, "--out", "x", cwd=tmp_path).stderr
    install("[station]")
    assert not list((tmp_path / "env").glob("lib/*/site-packages/torch*"))

    station = processes.station("--broker", broker.url, "--state", tmp_path / "station", program=[program])
    flags = "--bundle", bundle_path, "--source", photos, "--broker", broker.url, "--unit", "a", "--state", "unit"
    assert run(program, "run", *flags, cwd=tmp_path).returncode == 0
    assert b"<h2>deer" in fetch(station.url)
    assert fetch(station.url + "static/station.css")


def test_on_a_jetson_pip_brings_no_opencv_and_no_numpy_2():
    plain = [
        Requirement(text) for text in tomli.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    ]
    for kernel in ("5.15.148-tegra", "6.8.12-1021-tegra"):
        wanted = [one for one in plain if not one.marker or one.marker.evaluate({"platform_release": kernel})]
        assert not [one for one in wanted if "opencv" in one.name]
        assert not all(one.specifier.contains("2.0") for one in wanted if one.name == "numpy")
