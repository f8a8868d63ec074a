"""The git corpus: the canonical record of units, results, evidence and provenance."""

from collections.abc import Mapping
from pathlib import Path

from dulwich import porcelain
from dulwich.repo import Repo

IDENTITY = b"Potluck coordinator <coordinator@potluck.invalid>"


class Corpus:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        fresh = not (folder / ".git").exists()
        self._repo = Repo.init(folder, default_branch=b"main") if fresh else Repo(folder)

    def commit(self, files: Mapping[str, bytes], message: str) -> None:
        for name, contents in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes(contents)
        self._repo.get_worktree().stage(list(files))
        porcelain.commit(self._repo, message, author=IDENTITY, committer=IDENTITY, sign=False)
