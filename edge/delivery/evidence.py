"""Each visit's best full-size frame, kept under its alert's id, within the disk quota."""

import errno
import os
import re
import threading
from contextlib import suppress
from pathlib import Path

from wildsign.photos import PHOTO_SUFFIXES
from wildsign.storage import write_atomically

_OURS = re.compile(r"[0-9a-f-]{36}\.\w+")  # anything else in the folder is someone's, and stays


class Evidence:
    def __init__(self, folder: Path) -> None:
        self._folders = {False: folder / "known", True: folder / "unknown"}
        self._lock = threading.Lock()
        self._sizes: dict[bool, dict[str, int]] = {}  # oldest first
        for unknown, place in self._folders.items():
            files = [entry for entry in os.scandir(place) if _OURS.fullmatch(entry.name)] if place.is_dir() else []
            files.sort(key=lambda entry: entry.stat().st_mtime_ns)
            self._sizes[unknown] = {entry.name: entry.stat().st_size for entry in files}
        self.size = sum(sum(sizes.values()) for sizes in self._sizes.values())
        self._dropped = 0
        self.fault: str | None = None

    def __contains__(self, alert_id: str) -> bool:
        return bool(self._files_of(alert_id))

    def _files_of(self, alert_id: str) -> list[tuple[str, bool]]:
        names = [alert_id + suffix for suffix in PHOTO_SUFFIXES]
        return [(name, unknown) for unknown, sizes in self._sizes.items() for name in names if name in sizes]

    def read(self, alert_id: str) -> bytes:
        """Empty if it is not held."""
        for name, unknown in self._files_of(alert_id):
            with suppress(OSError):
                return (self._folders[unknown] / name).read_bytes()
        return b""

    def erase(self, alert_id: str) -> bool:
        """Says whether it is gone."""
        with self._lock:
            for name, unknown in self._files_of(alert_id):
                try:
                    (self._folders[unknown] / name).unlink(missing_ok=True)
                except OSError as error:
                    self.fault = f"A frame cannot be erased from {self._folders[unknown]}: {error.strerror}."
                    return False
                self._remove(name, unknown)
            return True

    def keep(self, name: str, content: bytes, unknown: bool) -> None:
        with self._lock:
            while True:
                try:
                    write_atomically(self._folders[unknown] / name, content)
                    break
                except OSError as error:
                    is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
                    if not (is_full and self._drop(len(content), unknown=False)):
                        self.fault = (
                            None if is_full else f"Frames cannot be kept in {self._folders[unknown]}: {error.strerror}."
                        )
                        self._dropped += 1
                        return
            self.size += len(content) - self._sizes[unknown].pop(name, 0)
            self._sizes[unknown][name] = len(content)
            if name in self._sizes[not unknown]:  # an earlier revision's
                self._remove(name, not unknown)

    def drop(self, size: int, unknown: bool) -> bool:
        """Drop the oldest frames of one kind until `size` bytes are free. Says whether any went."""
        with self._lock:
            return self._drop(size, unknown)

    def take_dropped(self) -> int:
        """How many frames were dropped since the last call."""
        with self._lock:
            count, self._dropped = self._dropped, 0
        return count

    def _drop(self, size: int, unknown: bool) -> bool:
        before, sizes = self.size, self._sizes[unknown]
        while sizes and before - self.size < size:
            self._remove(next(iter(sizes)), unknown)
            self._dropped += 1
        return self.size < before

    def _remove(self, name: str, unknown: bool) -> None:
        self.size -= self._sizes[unknown].pop(name)
        with suppress(OSError):
            (self._folders[unknown] / name).unlink()
