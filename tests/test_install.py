"""Installed outside the checkout, the command migrates its database and learns."""

import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from servers import ROOT, Server


def run(*command, **options):
    subprocess.run([str(word) for word in command], check=True, capture_output=True, **options)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_serves(tmp_path, source):
    project, target = tmp_path / "project", tmp_path / "installed"
    for name in ("app", "migrations"):
        shutil.copytree(ROOT / name, project / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, project)
    pip, alone = [sys.executable, "-m", "pip"], ["--no-deps", "--no-build-isolation"]
    if source == "wheel":
        run(*pip, "wheel", *alone, "--wheel-dir", tmp_path, project)
        (package,) = tmp_path.glob("*.whl")
    else:
        run("git", "init", project)
        run("git", "add", ".", cwd=project)
        run(
            "git",
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.com",
            "commit",
            "-m.",
            cwd=project,
        )
        package = f"git+{project.as_uri()}"
    venv.create(target, symlinks=True)
    run(*pip, "install", *alone, "--prefix", target, "--ignore-installed", package)
    shutil.rmtree(project)

    # The dependencies are borrowed by path, which leaves out the checkout's editable install.
    borrowed = Path(pytest.__file__).parents[1]
    (next(target.glob("lib/*/site-packages")) / "borrowed.pth").write_text(str(borrowed))
    server = Server(tmp_path, prelude="import everlearn; print(everlearn.__file__, flush=True)")
    server.python = target / "bin" / "python"
    try:
        model = server.start().model()
        model.teach([[0], [1]], ["a", "b"], wait="settled")
        assert model.predict([[0], [1]]) == ["a", "b"]
        assert "<title>" in server.http.get("/").text
    finally:
        server.close()
    assert str(target) in server.log and (target / "bin" / "everlearn").exists()
