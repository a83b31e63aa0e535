"""Unpacks a downloaded tar archive beside itself."""

from __future__ import annotations

import fcntl
import os
import shutil
import tarfile
import tempfile
import zlib
from pathlib import Path, PurePosixPath

from gradine import _core


def _unpack(archive: Path, folder: Path) -> None:
    # Python before 3.12 may have no extraction filters. With no links, a name without ".." cannot leave the folder.
    with tarfile.open(archive) as members:
        for member in members:
            name = PurePosixPath(member.name)
            if name.is_absolute() or ".." in name.parts:
                raise tarfile.TarError(f"{member.name!r} lies outside the archive's folder")
            if member.isdir():
                (folder / name).mkdir(parents=True, exist_ok=True)
                continue
            # A link becomes a copy of the member that it names.
            contents = members.extractfile(member)
            if contents is None:
                raise tarfile.TarError(f"{member.name!r} is neither a file nor a folder")
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with open(folder / name, "wb") as file:
                shutil.copyfileobj(contents, file)
            os.chmod(folder / name, 0o644 | member.mode & 0o111)


def extracted(archive: Path) -> Path:
    """A folder of the archive's members. It appears whole, and is made again when the archive has been replaced."""
    folder, stamp = Path(f"{archive}.extract"), Path(f"{archive}.extract.stamp")
    status = archive.stat()
    version = f"{status.st_ino} {status.st_size} {status.st_mtime_ns}"
    if folder.is_dir() and stamp.is_file() and stamp.read_text() == version:
        os.utime(folder)
        return folder
    with tempfile.TemporaryDirectory(dir=archive.parent) as scratch:
        fresh = Path(scratch, "fresh")
        fresh.mkdir()
        try:
            _unpack(archive, fresh)
        except (tarfile.TarError, EOFError, KeyError, RecursionError, zlib.error) as error:
            raise _core.ValueError(f"{archive}: it cannot be unpacked as a tar archive: {error}") from None
        # Another process may have finished first, and be reading its folder.
        with open(stamp, "a+") as record:
            fcntl.flock(record, fcntl.LOCK_EX)
            if not (folder.is_dir() and stamp.read_text() == version):
                if folder.exists():
                    folder.rename(Path(scratch, "stale"))
                fresh.rename(folder)
                stamp.write_text(version)
    return folder
