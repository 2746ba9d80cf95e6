"""Write files whole or not at all, and never over one that is somebody else's."""

import contextlib
import errno
import hashlib
import io
import os
from collections.abc import Iterator
from pathlib import Path

import xarray as xr

FORMAT_VERSION = 2
RESULTS = "results.nc"
UNFINISHED_REPORT = "report.unfinished.html"
UNFINISHED_REPORTS = "report.unfinished*.html"  # with the numbered names of `write_ours`
_RECEIPT = ".qlucb-sha256"
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)


class DamagedError(ValueError):
    """A file does not match its checksum."""


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def to_bytes(dataset: xr.Dataset) -> bytes:
    """HDF5 is built in memory, since it can crash the process when a disk fills under it."""
    file = io.BytesIO()  # xarray's own memoryview can crash Python 3.12.1 as it is collected
    dataset.assign_attrs(format_version=FORMAT_VERSION).to_netcdf(file, engine="h5netcdf")
    return file.getvalue()


def write_atomically(path: Path, content: bytes) -> None:
    """After a crash or a full disk, `path` is either whole or as it was."""
    scratch = path.with_name(f".{path.name}.tmp")
    try:
        with scratch.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(path)
    except OSError as error:
        raise OSError(
            error.errno, f"{error.strerror}: fix that and run again to resume", str(path)
        ) from None
    finally:
        scratch.unlink(missing_ok=True)


def is_ours(path: Path) -> bool:
    """Whether `path` is free, or still holds what `write_ours` put there."""
    if not os.path.lexists(path):
        return True
    if not path.is_file() or not (receipts := _receipts(path)):
        return not os.path.lexists(path)  # another process may just have removed it
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() in receipts
    except FileNotFoundError:
        return True


def write_ours(path: Path, content: bytes) -> Path:
    """Write to `path` or, if somebody else's file is there, to a numbered name beside it."""
    target = path
    number = 1
    while not is_ours(target):
        number += 1
        target = path.with_stem(f"{path.stem}-{number}")
    claim(target, content)
    write_atomically(target, content)
    return target


def claim(path: Path, content: bytes) -> None:
    """Note that `content` at `path` is ours. Earlier contents stay so, in case a write fails."""
    receipts = _receipts(path) | {checksum(content)}
    write_atomically(_receipt_file(path), "\n".join(sorted(receipts)).encode())


def remove_summaries(folder: Path, pattern: str) -> None:
    """Remove the tables, plots and pages made from its results, unless they were edited."""
    for receipt in folder.glob(f".{pattern}{_RECEIPT}"):
        path = folder / receipt.name.removeprefix(".").removesuffix(_RECEIPT)
        if path.suffix != ".nc" and is_ours(path):
            path.unlink(missing_ok=True)
            receipt.unlink(missing_ok=True)


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Be the folder's one writer."""
    import filelock

    lock = filelock.FileLock(folder / ".lock", timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise ValueError(
            f"another run is writing to {folder}: wait, or use another folder"
        ) from None
    except (OSError, NotImplementedError) as error:
        if isinstance(error, OSError) and error.errno not in _NO_LOCKS:
            raise
        raise ValueError(
            f"the filesystem of {folder} has no file locks, which keep two runs from writing at "
            "once: mount it with them (flock on Lustre, without nolock on NFS), or use a folder "
            "on a local disk and copy it afterwards"
        ) from None
    try:
        yield
    finally:
        lock.release()


def _receipts(path: Path) -> set[str]:
    try:
        return set(_receipt_file(path).read_text("latin-1").split())
    except FileNotFoundError:
        return set()


def _receipt_file(path: Path) -> Path:
    return path.with_name(f".{path.name}{_RECEIPT}")
