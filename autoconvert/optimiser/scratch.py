"""Keeps XLA's scratch memory in the process from one call to the next.

XLA takes all of a call's scratch memory as one block. glibc gives a freed block of more than 32 MB back to the system,
so each call would fault every page in again, which can take longer than its kernels do.
"""

import ctypes
import platform

#: The options of `mallopt`.
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3
#: Less than the first is no burden. glibc would raise its own limit as far as the second.
_SMALL, _OWN_LIMIT, _MOST = 2**23, 2**25, 2**30 - 1


class _Kept:
    size = _SMALL


def keep_blocks_of(size: int) -> None:
    """From now on, freed blocks of up to so many bytes are kept for reuse."""
    if size > _Kept.size and platform.libc_ver()[0] == "glibc":
        _Kept.size = min(max(size, _OWN_LIMIT), _MOST)
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_THRESHOLD, _Kept.size)
        libc.mallopt(_TRIM_THRESHOLD, 2 * _Kept.size)
