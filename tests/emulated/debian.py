"""Debian 12 in a folder, from the mirror that this machine's apt uses."""

import shutil
import subprocess

from tests.support.processes import ROOT

JETPACK_6 = "# R36 (release), REVISION: 4.3, GCID: 1, BOARD: generic\n"  # the first line of /etc/nv_tegra_release


def call(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=1800, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def bootstrap(folder, packages, *options):
    mirrors = call("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()
    assert mirrors, "apt knows no Debian mirror: run apt-get update."
    call("mmdebstrap", *options, f"--include={','.join(packages)}", "bookworm", folder, mirrors[0])
    (folder / "etc/nv_tegra_release").write_text(JETPACK_6)


def copy_project(target):
    return shutil.copytree(ROOT, target, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__"))
