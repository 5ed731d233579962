"""A folder of photos. The first sub-folder of a photo is its label."""

import os
from pathlib import Path

from wildsign.images import SUFFIXES
from wildsign.photos import Photo

_SYSTEM_PREFIXES = (".", "__MACOSX", "$RECYCLE.BIN", "System Volume Information", "@eaDir")


def read_folder(root: Path) -> list[Photo]:
    photos = []
    seen = set()
    for parent, folders, files in os.walk(root, followlinks=True):
        folder = Path(parent)
        if folder.resolve() in seen:  # a link that leads back
            folders.clear()
            continue
        seen.add(folder.resolve())
        folders[:] = sorted(name for name in folders if not name.startswith(_SYSTEM_PREFIXES))
        below = folder.relative_to(root).parts
        for name in sorted(files):
            path = folder / name
            if not name.startswith(".") and path.suffix.lower() in SUFFIXES:
                photos.append(Photo(path, "/".join((*below, name)), below[0] if below else None))
    return photos
