"""Where an encoder's files come from: a folder, or one commit on the model hub."""

import hashlib
import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import msgspec

CONFIG, TOKENIZER, POOLING = "config.json", "tokenizer.json", "1_Pooling/config.json"
GRAPH, WEIGHTS = "onnx/model.onnx", "model.safetensors"
LAYOUT = f"an encoder needs {CONFIG}, {TOKENIZER}, {POOLING}, and {GRAPH} or {WEIGHTS}"

T = TypeVar("T")


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root

    def has(self, file: str) -> bool:
        # Names come from the encoder's own settings, which must not reach outside the folder.
        if Path(file).is_absolute() or ".." in Path(file).parts:
            raise ValueError(f"{file} is outside its folder")
        return (self.root / file).is_file()

    def path(self, file: str) -> Path:
        if not self.has(file):
            hint = f"; {LAYOUT}" if file in (CONFIG, TOKENIZER, POOLING, WEIGHTS) else ""
            raise ValueError(f"it has no {file}{hint}")
        return self.root / file

    def read(self, file: str, shape: type[T]) -> T:
        try:
            return msgspec.json.decode(self.path(file).read_bytes(), type=shape)
        except msgspec.DecodeError as error:
            raise ValueError(f"{file} is not supported ({error})") from None

    def revision(self, files: Iterable[str]) -> str:
        """A name that changes whenever one of the files does."""
        digest = hashlib.sha256()
        for file in files:
            with self.path(file).open("rb") as opened:
                digest.update(hashlib.file_digest(opened, "sha256").digest())
        return digest.hexdigest()


class HubCommit(Folder):
    """The hub cache's folder for `commit` if it has one, or else for the current commit.

    An old commit is never downloaded, because an imported model could name any commit, even one
    from a stranger's pull request.
    """

    def __init__(self, name: str, commit: str) -> None:
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        is_commit = re.fullmatch("[0-9a-f]{40}", commit)
        cached = try_to_load_from_cache(name, CONFIG, revision=commit) if is_commit else None
        config = cached if isinstance(cached, str) else hf_hub_download(name, CONFIG)
        super().__init__(Path(config).parent)
        self._name, self._commit = name, self.root.name

    def has(self, file: str) -> bool:
        return super().has(file) or file in self._published

    def path(self, file: str) -> Path:
        from huggingface_hub import hf_hub_download

        super().path(file)
        return Path(hf_hub_download(self._name, file, revision=self._commit))

    def revision(self, files: Iterable[str]) -> str:
        return self._commit

    @cached_property
    def _published(self) -> set[str]:
        """The commit's file names, by which a failed download is told from a missing file."""
        from huggingface_hub import get_cached_repo_tree, snapshot_download
        from huggingface_hub.errors import CachedRepoTreeNotFoundError

        snapshot_download(self._name, revision=self._commit, allow_patterns=CONFIG)  # caches it
        try:
            return {file.path for file in get_cached_repo_tree(self._name, revision=self._commit)}
        except CachedRepoTreeNotFoundError:
            raise ValueError(
                "the hub cannot be reached, and its list of files is not cached; run "
                f"`hf download {self._name} --revision {self._commit}` on the server"
            ) from None
