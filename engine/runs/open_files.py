"""The limit on open files, whose usual 1,024 would not hold a large run."""

import contextlib
import resource

_FOR_AN_ATTEMPT = 16
_FOR_THE_REST = 256


def allow_files_for(attempts: int) -> None:
    """Raise it only as far as needed, since a sandbox on the host inherits it."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _FOR_THE_REST + _FOR_AN_ATTEMPT * attempts
    allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    if soft != resource.RLIM_INFINITY and soft < allowed:
        with contextlib.suppress(ValueError, OSError):  # macOS has a lower ceiling than it reports.
            resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
