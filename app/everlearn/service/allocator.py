"""Keeps glibc from holding on to all that a burst of requests once needed."""

import ctypes
import platform

M_ARENA_MAX = -8
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def use_one_arena() -> None:
    """Otherwise each thread gets a heap of its own, and each heap stays at its peak."""
    if _GLIBC:
        _GLIBC.mallopt(M_ARENA_MAX, 1)


def release_free_memory() -> None:
    if _GLIBC:
        _GLIBC.malloc_trim(0)
