"""A folder of photos and clips. The first sub-folder of a file is its label."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from wildsign.listings.cameras import camera_of
from wildsign.photos import CLIP_SUFFIXES, PHOTO_SUFFIXES, Photo

LEFT_OUT = "left out, as a kind of file that Wildsign does not read"
_SYSTEM_PREFIXES = (".", "__MACOSX", "$RECYCLE.BIN", "System Volume Information", "@eaDir", "lost+found")
_READ = PHOTO_SUFFIXES | CLIP_SUFFIXES
_NO_PICTURES = {
    *(".txt", ".csv", ".tsv", ".json", ".xml", ".xmp", ".md", ".html", ".xls", ".xlsx", ".ods", ".doc", ".docx"),
    *(".db", ".ddb", ".tdb", ".sqlite", ".ini", ".cfg", ".toml", ".log", ".gpx", ".kml", ".wav", ".mp3", ".thm"),
}


@dataclass(frozen=True)
class Folder:
    root: Path
    parts: tuple[str, ...]  # from the root

    @property
    def name(self) -> str:
        return "/".join(self.parts)

    @cached_property
    def camera(self) -> str:
        return camera_of(("DCIM", *self.parts) if self.root.name.upper() == "DCIM" else self.parts)

    @cached_property
    def site(self) -> str:
        return camera_of(self.parts[1:])

    def entries(self) -> Iterator[os.DirEntry[str]]:
        with os.scandir(self.root.joinpath(*self.parts)) as entries:
            yield from (entry for entry in entries if not entry.name.startswith(_SYSTEM_PREFIXES))

    def photo(self, name: str) -> Photo | None:
        """None for a file that is surely no picture."""
        path, label = self.root.joinpath(*self.parts, name), self.parts[0] if self.parts else None
        suffix = path.suffix.lower()
        if suffix in _NO_PICTURES:
            return None
        photo = Photo(path, "/".join((*self.parts, name)), label, self.site, camera=self.camera)
        if not path.is_file():  # a pipe would never end
            return replace(photo, problem="it is a link that leads nowhere, or not a file")
        return replace(photo, is_clip=suffix in CLIP_SUFFIXES, problem="" if suffix in _READ else LEFT_OUT)


Lister = Callable[[Folder, list[os.DirEntry[str]]], Iterator[Photo]]  # it adds the sub-folders to that list


def every_file(folder: Folder, sub_folders: list[os.DirEntry[str]]) -> Iterator[Photo]:
    for entry in folder.entries():
        if os.path.isdir(entry):  # noqa: PTH112
            sub_folders.append(entry)
        elif photo := folder.photo(entry.name):
            yield photo


def read_folder(root: Path, files_in: Lister = every_file) -> Iterator[Photo]:
    """In no order. A folder that cannot be read comes as one entry with a `problem`."""
    waiting, seen = [Folder(root, ())], set()
    while waiting:
        folder = waiting.pop()
        sub_folders: list[os.DirEntry[str]] = []
        path = root.joinpath(*folder.parts)
        try:
            if (real := path.resolve()) not in seen:  # else a link that leads back
                seen.add(real)
                yield from files_in(folder, sub_folders)
        except OSError as error:
            problem = f"the folder cannot be read ({error.strerror})"
            yield Photo(path, f"{folder.name or '.'}/", (*folder.parts, None)[0], camera=folder.camera, problem=problem)
        names = sorted((entry.name for entry in sub_folders), reverse=True)
        waiting += [Folder(root, (*folder.parts, name)) for name in names]
