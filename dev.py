#!/usr/bin/env python3
"""Set up .venv in this folder if need be, then run Wildsign's demo or its tests.

python3 dev.py demo [PHOTOS]
python3 dev.py test [pytest's arguments]
python3 dev.py gpu BUNDLE
python3 dev.py systemd
python3 dev.py aarch64 BUNDLE
python3 dev.py setup
"""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent


def usable_python() -> str:
    """This one, unless it is newer than the libraries have builds for."""
    newest = (ROOT / ".python-version").read_text().strip()
    if sys.version_info[:2] <= tuple(map(int, newest.split("."))):
        return sys.executable
    return shutil.which(f"python{newest}") or sys.exit(f"Install Python {newest}: ONNX Runtime has no later build yet.")


def set_up(extras: str, folder: Path = ROOT / ".venv", with_jetpack: bool = False) -> str:
    """Returns the environment's Python."""
    python, stamp = folder / "bin" / "python", folder / f"installed-{extras}"
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()
    if not stamp.exists() or stamp.read_text() != wanted:
        print(f"Installing into {folder}. This takes a few minutes, once.", file=sys.stderr)
        if not (folder / "bin" / "pip").exists():
            options = ["--system-site-packages", "--upgrade-deps"] if with_jetpack else []  # its own pip is too old
            subprocess.check_call([usable_python(), "-m", "venv", *options, folder])
        if subprocess.call([python, "-m", "pip", "install", "--quiet", "--editable", f"{ROOT}[{extras}]"]):
            sys.exit("The install failed: see pip's message above.")
        stamp.write_text(wanted)
    return str(python)


def run(python: str, *arguments: str) -> None:
    os.execv(python, [python, "-m", *arguments])


def run_emulated(checks: str, *packages: str) -> None:
    if os.geteuid():
        sys.exit("This installs Debian's packages and builds a system in a folder: run it as root.")
    for action in (["update"], ["install", "--yes", "--no-install-recommends", "mmdebstrap", *packages]):
        if subprocess.call(["apt-get", "-qq", *action], env={**os.environ, "DEBIAN_FRONTEND": "noninteractive"}):
            sys.exit("The install failed: see apt's message above.")
    os.chdir(ROOT)
    run(set_up("dev"), "pytest", "--exitfirst", "--verbose", "--durations=0", f"tests/emulated/{checks}.py")


def main() -> None:
    match sys.argv[1:]:
        case ["demo", *arguments]:
            run(set_up("all"), "wildsign", "demo", *arguments)
        case ["test", *arguments]:
            # The two processes share the cores, so a library's threads would only spin in each other's way.
            os.environ |= {"OMP_WAIT_POLICY": "passive", "OPENBLAS_NUM_THREADS": "1"}
            os.chdir(ROOT)
            run(set_up("dev"), "pytest", "--numprocesses=2", "--dist=loadfile", *arguments)
        case ["gpu", bundle]:
            os.environ["WILDSIGN_TEST_BUNDLE"] = str(Path(bundle).resolve())
            os.environ["PATH"] = f"/usr/local/cuda/bin:{os.environ['PATH']}"  # where pycuda's build finds CUDA
            os.chdir(ROOT)
            python = set_up("jetson,cpu,test", ROOT / ".venv-gpu", with_jetpack=True)
            run(python, "pytest", "-m", "gpu", "tests/edge/test_gpu.py")
        case ["systemd"]:
            run_emulated("systemd_checks", "qemu-system-x86", "e2fsprogs", "systemd")
        case ["aarch64", bundle]:
            os.environ["WILDSIGN_TEST_BUNDLE"] = str(Path(bundle).resolve())
            run_emulated("aarch64_checks", "qemu-user-static")
        case ["setup"]:
            set_up("dev")
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
