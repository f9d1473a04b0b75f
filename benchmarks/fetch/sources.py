"""Ways to get one file's bytes. Packages are unpacked, and never installed or run."""

import io
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from functools import cache
from pathlib import Path

import httpx

GITHUB = "https://raw.githubusercontent.com"


def web(url: str) -> io.BytesIO:
    try:
        reply = httpx.get(url, follow_redirects=True, timeout=60)
    except httpx.TransportError as error:
        raise OSError(f"{url} did not answer: {error}") from error
    if not reply.is_success:
        raise OSError(f"{url} answered {reply.status_code}")
    return io.BytesIO(reply.content)


def github(repository: str, commit: str, path: str) -> io.BytesIO:
    return web(f"{GITHUB}/{repository}/{commit}/{path}")


def wheel(requirement: str, path: str) -> io.BytesIO:
    # To download a source distribution, pip would run its build script.
    pip = (sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary", ":all:")
    return io.BytesIO(zipfile.ZipFile(io.BytesIO(_downloaded(*pip, requirement))).read(path))


def debian(package: str, path: str) -> io.BytesIO:
    files = _run(
        "dpkg-deb", "--fsys-tarfile", "-", input=_downloaded("apt-get", "download", package)
    )
    with tarfile.open(fileobj=io.BytesIO(files)) as archive:
        return io.BytesIO(archive.extractfile(f"./{path}").read())


@cache
def _downloaded(*command: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        _run(*command, cwd=folder)
        return next(Path(folder).iterdir()).read_bytes()


def _run(*command: str, **options) -> bytes:
    done = subprocess.run(command, capture_output=True, **options)
    if done.returncode:
        raise OSError(f"`{' '.join(command)}` said: {done.stderr.decode().strip()}")
    return done.stdout
