#!/usr/bin/env python3
"""Set up .venv in this folder if need be, then run Wildsign's demo or its tests.

python3 dev.py demo [PHOTOS]
python3 dev.py test [pytest's arguments]
python3 dev.py setup
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / "bin" / "python"
COMMANDS = {"demo": ["-m", "wildsign", "demo"], "test": ["-m", "pytest"], "setup": ["-c", "pass"]}


def set_up(extras: str) -> None:
    stamp = ENVIRONMENT / f"installed-{extras}"
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing into {ENVIRONMENT}. This takes a few minutes, once.", file=sys.stderr)
    if not (ENVIRONMENT / "bin" / "pip").exists():
        venv.create(ENVIRONMENT, with_pip=True)
    if subprocess.call([PYTHON, "-m", "pip", "install", "--quiet", "--editable", f"{ROOT}[{extras}]"]):
        sys.exit("The install failed: see pip's message above.")
    stamp.write_text(wanted)


def main() -> None:
    command, *arguments = sys.argv[1:] or [""]
    if command not in COMMANDS:
        sys.exit(__doc__)
    set_up("all" if command == "demo" else "dev")
    if command == "test":
        os.chdir(ROOT)
    os.execv(PYTHON, [str(PYTHON), *COMMANDS[command], *arguments])


if __name__ == "__main__":
    main()
