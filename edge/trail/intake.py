"""Which of a folder's files are new. A folder in which nothing changed costs one look at each file's size and time."""

import hashlib
import os
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from edge.trail.ledger import Ledger, text
from wildsign.listings.bursts import GAP_SECONDS, group_bursts
from wildsign.listings.folder import Folder, every_file, read_folder
from wildsign.photos import Burst, Photo

SETTLE_SECONDS = 2.0
MAX_REMEMBERED = 10_000  # names of new files in one folder; beyond it the folder is listed again


def stamp_of(path: Path) -> str:
    """A formatted card uses its names again, so a file is known by its size and time too."""
    try:
        status = path.stat()
    except OSError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns}"


def content_of(photo: Photo, size: int = 2**62) -> str | None:
    """A digest of its first `size` bytes, or None if it cannot be read now."""
    digest = hashlib.sha256()
    with suppress(OSError):
        if not photo.problem:
            with photo.path.open("rb") as file:
                while block := file.read(min(1 << 20, size - file.tell())):
                    digest.update(block)
            return digest.hexdigest()[:32]
    return None


class Intake:
    def __init__(self, root: Path, ledger: Ledger) -> None:
        self._root, self._ledger = root, ledger
        self._until = time.time_ns() - int(SETTLE_SECONDS * 1e9)
        self._folders: dict[str, tuple[int, str]] = {}
        self.present: set[str] = set()  # cameras that have a file, or a card's own folders
        self.bare: set[str] = set()  # cameras with a folder that holds nothing at all
        self.renamed: dict[str, str] = {}  # cameras whose files have moved to another's folder

    def new_files(self) -> Iterator[Photo]:
        waiting = self._ledger.waiting()
        for photo in read_folder(self._root, self._changed_in):
            waiting.discard(photo.name)
            if photo.name.endswith("/") or self._is_new(photo):
                yield photo
        for name in sorted(waiting):
            if not os.path.lexists(self._root / name):
                self._ledger.forget_file(name)
            elif (again := self._photo(name)) and _has_settled(again):
                yield again

    def finish(self) -> None:
        """Every new file is now in the ledger."""
        if not self._ledger.failed:
            self._ledger.put_folders(self._folders)

    def rejoined(self, burst: Burst) -> Burst:
        """With the files of its burst that an earlier wake took in, so that a late photo revises that visit."""
        first = burst[0]
        if first.problem or first.timed_by_file:
            return burst
        earlier = self.before(burst, reach=GAP_SECONDS)
        joined = (
            list(group_bursts({one.name: one for one in (*earlier, *burst)}.values(), by_time=True)) if earlier else []
        )
        return joined[0] if len(joined) == 1 else burst

    def before(self, burst: Burst, reach: float = -0.001) -> Burst:
        """The files that remain of the camera's last episode to begin by `reach` seconds after this burst."""
        moment = burst[-1].moment if reach > 0 else burst[0].moment
        episode = self._ledger.episode_before(burst[0].camera, moment + reach)
        rows = self._ledger.files_of(episode["id"]) if episode else []
        unchanged = (text(row["name"]) for row in rows if stamp_of(self._root / text(row["name"])) == row["stamp"])
        return tuple(filter(None, map(self._photo, unchanged)))

    def _photo(self, name: str) -> Photo | None:
        *folders, file = name.split("/")
        return Folder(self._root, tuple(folders)).photo(file)

    def _changed_in(self, folder: Folder, sub_folders: list[os.DirEntry[str]]) -> Iterator[Photo]:
        """FAT leaves a folder's own time as it was when a file is added, so each file must be asked."""
        until, recorded = self._ledger.folder(folder.name)
        files = old = settled = 0
        has_pictures = False
        recent: list[str] = []
        for entry in folder.entries():
            try:
                if entry.is_dir():
                    sub_folders.append(entry)
                    continue
                status = entry.stat()
                written, mark = (
                    status.st_mtime_ns,
                    zlib.crc32(f"{entry.name!a}{status.st_size} {status.st_mtime_ns}".encode()),
                )
            except OSError:
                written, mark = 2**63, 0
            files += 1
            has_pictures = has_pictures or folder.photo(entry.name) is not None
            if written <= self._until:
                settled += mark
            if written <= until:
                old += mark
            elif len(recent) <= MAX_REMEMBERED:
                recent.append(entry.name)
        self._folders[folder.name] = self._until, str(settled)

        is_a_cards_own = bool(folder.parts) and folder.camera == Folder(self._root, folder.parts[:-1]).camera
        if not (files or sub_folders or is_a_cards_own):
            self.bare.add(folder.camera)
        if has_pictures or (is_a_cards_own and not sub_folders):
            self.present.add(folder.camera)
        if str(old) == recorded and len(recent) <= MAX_REMEMBERED:
            yield from filter(None, map(folder.photo, recent))
        else:
            yield from every_file(folder, [])

    def _is_new(self, photo: Photo) -> bool:
        stamp, row = stamp_of(photo.path), self._ledger.file(photo.name)
        if row and row["stamp"] == stamp:
            return not row["done"]
        return _has_settled(photo) and not self._was_moved_or_copied(photo, stamp)

    def _was_moved_or_copied(self, photo: Photo, stamp: str) -> bool:
        rows = self._ledger.files_of_size(stamp.partition(" ")[0])
        content = content_of(photo) if rows else None  # most new files are read only once
        for row in (
            *self._ledger.files_with(content),
            *(row for row in rows if row["stamp"] == stamp and not row["content"]),
        ):
            name, camera = text(row["name"]), photo.camera if row["camera"] is None else text(row["camera"])
            is_gone = name == photo.name or stamp_of(self._root / name) != row["stamp"]
            same = row["content"] == content if row["content"] else is_gone and Path(name).name == photo.path.name
            if row["done"] and same and (is_gone or camera == photo.camera):
                if is_gone:
                    self._ledger.forget_file(name)
                self._ledger.put_files([(photo.name, stamp, True, photo.camera, content, row["episode"], 0)])
                if camera != photo.camera:
                    self.renamed[camera] = photo.camera
                return True
        return False


def _has_settled(photo: Photo) -> bool:
    """A file that is still being written waits for the next wake, and holds back no other."""
    stamp = stamp_of(photo.path)
    if stamp and 0 <= (age := time.time() - int(stamp.split()[1]) / 1e9) < SETTLE_SECONDS:
        time.sleep(SETTLE_SECONDS - age)
        return stamp_of(photo.path) == stamp
    return True
