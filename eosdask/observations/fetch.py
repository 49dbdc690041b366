"""Download the original releases."""

from pathlib import Path
from urllib.parse import unquote

import pooch

from eosdask.errors import InputError
from eosdask.observations.releases import RELEASES
from eosdask.settings import file_hash


def fetch(model: str, folder: str | Path, *, mirror: str | None = None) -> Path:
    """Download a model's original file into a folder, unless it is there, and return its path.

    `mirror` is the address of a folder that holds the same files. A known checksum is verified.
    """
    if model not in RELEASES:
        raise InputError(f"there is no model {model!r}; the models are {', '.join(RELEASES)}")
    release = RELEASES[model]
    name = release.address.rpartition("/")[2]
    if not name:
        raise InputError(
            f"{model} has no file of its own; take its samples from the archive at {release.address}"
        )
    path = Path(folder) / unquote(name)
    if path.exists():  # pooch would replace it
        if release.sha256 and file_hash(path) != release.sha256:
            raise InputError(
                f"{path} exists, and is not the original of {model}; move it, or choose another folder"
            )
        return path
    address = f"{mirror.rstrip('/')}/{name}" if mirror else release.address
    try:
        return Path(pooch.retrieve(address, release.sha256, path.name, folder))
    except (OSError, ValueError) as error:
        raise InputError(f"could not fetch {address}: {error}") from error
