"""Copying, measuring and removing folders that an agent has written. All of it blocks."""

import contextlib
import errno
import os
import shutil
import stat
from collections.abc import Collection
from pathlib import Path

COPY_LIMIT = 8 * 1024**3


def copy_tree(source: Path, target: Path, skip: Collection[str] = ()) -> None:
    """Copy folders, regular files and links. `skip` names entries at the top.

    It goes by file descriptors, since a process that is still running could swap a folder for a
    link to the host's files midway. What vanishes or cannot be read is left out.
    """
    room = COPY_LIMIT
    for folder, folders, files, fd in os.fwalk(source):
        here = target / Path(folder).relative_to(source)
        here.mkdir(exist_ok=True)
        if here == target:
            folders[:], files = ([n for n in names if n not in skip] for names in (folders, files))
        else:
            here.chmod(os.fstat(fd).st_mode & 0o777 | 0o700)
        for name in (*folders, *files):
            with contextlib.suppress(FileNotFoundError, PermissionError):
                room -= _copy_entry(name, fd, here / name, room)


def _copy_entry(name: str, folder_fd: int, target: Path, room: int) -> int:
    info = os.stat(name, dir_fd=folder_fd, follow_symlinks=False)
    if stat.S_ISLNK(info.st_mode):
        target.symlink_to(os.readlink(name, dir_fd=folder_fd))
    if not stat.S_ISREG(info.st_mode):
        return 0
    if info.st_size > room:
        raise OSError(errno.EFBIG, f"more than the limit of {COPY_LIMIT >> 30} GiB")
    opened = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder_fd)
    with os.fdopen(opened, "rb") as source, target.open("xb") as copy:
        shutil.copyfileobj(source, copy)
    target.chmod(info.st_mode & 0o777)
    os.utime(target, ns=(info.st_atime_ns, info.st_mtime_ns))
    return info.st_size


def tree_size(folder: Path) -> int:
    return sum(Path(at, name).lstat().st_size for at, _, names in os.walk(folder) for name in names)


def remove_tree(folder: Path) -> None:
    """Raises OSError if some of it remains."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        _unlock(folder)
        shutil.rmtree(folder)


def _unlock(folder: Path) -> None:
    """Give back the permissions that removing a folder's contents needs."""
    with contextlib.suppress(OSError):
        folder.chmod(0o700)
        for path in folder.iterdir():
            if path.is_dir() and not path.is_symlink():
                _unlock(path)
