"""`python3 dev.py aarch64 BUNDLE`: the installer and `classify` on an emulated Arm processor.

The system is Debian 12 with JetPack 6's versions of Python, NumPy and OpenCV. It has no CUDA, so pycuda is an empty
wheel, and the unit falls back on the CPU.
"""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest

from tests.emulated.debian import bootstrap, call, copy_project
from tests.support.processes import needs, wildsign
from wildsign.demo.scenes import draw_photos

PACKAGES = ["bash", "dash", "coreutils", "sed", "grep", "mawk", "libc-bin", "libstdc++6", "systemd"]
JETPACKS = ["numpy==1.21.5", "opencv-python-headless==4.8.0.*"]
KERNEL = "5.15.148-tegra"  # pyproject.toml's markers read it
WAY_TO_THE_INDEX = ["/etc/resolv.conf", "/etc/hosts", "/etc/pip.conf", "/etc/ssl/certs/ca-certificates.crt"]
# In namespaces of its own, so that this machine's kernel is taught nothing. That needs Linux 6.7.
ENTER = """
echo; read -r mapped
mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
cat /usr/lib/binfmt.d/qemu-aarch64.conf >/proc/sys/fs/binfmt_misc/register
for folder in dev proc sys; do mount --rbind /$folder "$1/$folder"; done
exec chroot "$1" /bin/bash -ec "cd /stick; $2"
"""


def on_board(root, script):
    command = "unshare", "--user", "--mount", "--keep-caps", "sh", "-ec", ENTER, "sh", root, script
    env = {**os.environ, "PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "QEMU_UNAME": KERNEL, "QEMU_CPU": "cortex-a76"}
    env |= {"PIP_FIND_LINKS": "/stick/pycuda", "PYTHONPATH": "", "TMPDIR": "/tmp"}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=env) as shell:
        try:
            shell.stdout.readline()
            for ids in ("uid_map", "gid_map"):  # the installer hands files to a user of its own
                Path(f"/proc/{shell.pid}/{ids}").write_text("0 0 65536")
            output = shell.communicate("\n", timeout=3600)[0]
        finally:
            shell.kill()
    assert shell.returncode == 0, output
    return output


def write_empty_pycuda(folder):
    folder.mkdir()
    with zipfile.ZipFile(folder / "pycuda-9999-py3-none-any.whl", "w") as wheel:
        wheel.writestr("pycuda-9999.dist-info/METADATA", "Metadata-Version: 2.1\nName: pycuda\nVersion: 9999\n")
        wheel.writestr("pycuda-9999.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("pycuda-9999.dist-info/RECORD", "")


@pytest.fixture(scope="module")
def root(tmp_path_factory, bundle_path):
    root = tmp_path_factory.mktemp("arm") / "root"
    bootstrap(root, PACKAGES, "--variant=extract", "--architectures=arm64")
    for folder in ("dev", "proc", "sys", "tmp", "stick"):
        (root / folder).mkdir(exist_ok=True)
    for file in WAY_TO_THE_INDEX:
        with suppress(FileNotFoundError):
            (root / file[1:]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, root / file[1:])
    (root / "usr/bin/awk").symlink_to("mawk")

    python = root / "opt/python"
    conda = "--platform", "linux-aarch64", "--relocate-prefix", "/opt/python", "--no-pyc", "--always-copy"
    call(needs("micromamba"), "create", "--yes", "--prefix", python, *conda, "-c", "conda-forge", "python=3.10")
    (root / "usr/bin/python3").symlink_to("/opt/python/bin/python3.10")
    arm = "--platform=manylinux2014_aarch64", "--python-version=3.10", "--only-binary=:all:", "--no-compile"
    target = "--no-deps", "--ignore-requires-python", "--target", python / "lib/python3.10/site-packages"
    call(sys.executable, "-m", "pip", "install", *arm, *target, *JETPACKS)
    shutil.rmtree(python / "lib/python3.10/site-packages/cv2/typing")  # only type aliases, but they need NumPy 1.22

    stick = root / "stick"
    copy_project(stick / "project")
    shutil.copytree(bundle_path, stick / "bundle")
    write_empty_pycuda(stick / "pycuda")
    wildsign("provision", stick / "fleet", "--host", "127.0.0.1")
    wildsign("provision", stick / "fleet", "--unit", "ridge", "--latitude=1", "--longitude=2", "--timezone", "UTC")
    yield root
    shutil.rmtree(root)


def test_the_installer_gathers_arm_wheels_and_keeps_jetpacks_numpy_and_opencv(root):
    on_board(root, "project/systemd/install.sh --root / --credentials fleet/units/ridge --bundle bundle --source csi:0")
    code = "import cv2, numpy, os, sys; print(os.uname().machine, sys.version[:4], numpy.__version__, cv2.__version__)"
    assert on_board(root, f"/opt/wildsign/bin/python -c '{code}'").split() == ["aarch64", "3.10", "1.21.5", "4.8.0"]


def test_classify_sees_what_it_sees_on_this_machine(root, bundle_path):
    photo = draw_photos(root / "stick/photos", {"fox": 1}, seed=1).with_name("visit1-000-1.jpg")
    here = json.loads(wildsign("classify", bundle_path, photo, "--json", "--backend", "cpu").stdout)
    there = json.loads(
        on_board(root, f"/opt/wildsign/bin/wildsign classify /etc/wildsign/bundle photos/{photo.name} --json")
    )
    assert here["nearest"], "This bundle finds no animal in the drawn scene, so there is little to compare."
    assert (there["outcome"], there["nearest"], there["count"]) == (here["outcome"], here["nearest"], here["count"])
    assert there["boxes"][0] == pytest.approx(here["boxes"][0], abs=0.05)
