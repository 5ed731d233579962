"""A virtual machine with systemd as process 1 and no network, which takes commands through QEMU's guest agent."""

import base64
import json
import socket
import tempfile
import time
import zlib
from contextlib import suppress
from pathlib import Path

from tests.emulated.debian import bootstrap, call
from wildsign.storage import staged

PACKAGES = [
    *("linux-image-amd64", "initramfs-tools", "systemd-sysv", "udev", "dbus", "qemu-guest-agent", "util-linux-extra"),
    *("python3-opencv", "python3-venv", "gstreamer1.0-plugins-base", "mosquitto", "curl"),
]
STICK = "/media/stick"


def system_disk(workshop):
    """A folder with the kernel and the disk. It holds nothing of Wildsign, so it can be kept between runs."""
    folder = workshop / f"machine-{zlib.crc32(' '.join(PACKAGES).encode()):08x}"
    if not folder.exists():
        with staged(folder) as scratch, tempfile.TemporaryDirectory() as temporary:
            scratch.mkdir()
            root = Path(temporary, "root")
            bootstrap(root, PACKAGES, "--variant=minbase")
            call("systemctl", "--root", root, "disable", "mosquitto")
            (root / "etc/fstab").write_text(f"/dev/vdb {STICK} ext4 defaults\n")
            (root / "etc/hosts").write_text("127.0.0.1 localhost\n")
            (root / "etc/tmpfiles.d/gpu.conf").write_text("f /dev/nvidia0\n")  # for wait-for-gpu
            for name in ("vmlinuz", "initrd.img"):
                (scratch / name).write_bytes((root / name).read_bytes())
            call("mke2fs", "-t", "ext4", "-d", root, scratch / "disk", "4G")
    return folder


class Machine:
    def __init__(self, agent):
        self._agent = str(agent)

    @classmethod
    def boot(cls, processes, system, stick):
        """The folder `stick` is at STICK. Nothing that the machine writes is kept."""
        disk, agent = processes.folder / "stick.img", processes.folder / "agent"
        call("mke2fs", "-t", "ext4", "-d", stick, disk, "1G")
        processes.start(
            *("qemu-system-x86_64", "-accel", "tcg", "-cpu", "Nehalem", "-smp", 1, "-m", 2048, "-snapshot"),
            *("-nic", "none", "-display", "none", "-serial", "stdio"),
            *("-kernel", system / "vmlinuz", "-initrd", system / "initrd.img"),
            *("-append", "root=/dev/vda rw console=ttyS0 mitigations=off no_timer_check"),
            *("-drive", f"file={system / 'disk'},format=raw,if=virtio", "-drive", f"file={disk},format=raw,if=virtio"),
            *("-chardev", f"socket,id=agent,path={agent},server=on,wait=off", "-device", "virtio-serial"),
            *("-device", "virtserialport,chardev=agent,name=org.qemu.guest_agent.0"),
        )
        return cls(agent)

    def _ask(self, command, **arguments):
        """Tries until the machine answers, since it may be booting or suspended."""
        deadline = time.monotonic() + 300
        while time.monotonic() < deadline:
            with suppress(OSError, ValueError), socket.socket(socket.AF_UNIX) as channel:
                channel.settimeout(20)
                channel.connect(self._agent)
                token = time.monotonic_ns()
                channel.sendall(json.dumps({"execute": command, "arguments": arguments, "id": token}).encode() + b"\n")
                for line in channel.makefile():
                    if (answer := json.loads(line)).get("id") == token:
                        assert "return" in answer, answer
                        return answer["return"]
            time.sleep(1)
        raise AssertionError("The machine does not answer.")

    def run(self, script, seconds=600):
        """As root, in the stick's folder. Returns the output, and any command that fails fails the test."""
        self._ask("guest-ping")  # so that it is never the script that is sent twice
        arguments = {"path": "/bin/bash", "arg": ["-ec", f"exec 2>&1; cd {STICK}; {script}"], "capture-output": True}
        job, deadline = self._ask("guest-exec", **arguments), time.monotonic() + seconds
        while not (status := self._ask("guest-exec-status", **job))["exited"]:
            assert time.monotonic() < deadline, f"`{script}` did not end."
            time.sleep(0.3)
        output = base64.b64decode(status.get("out-data", "")).decode().strip()
        assert status.get("exitcode") == 0, f"`{script}` failed: {output}"
        return output
