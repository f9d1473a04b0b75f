import pytest

from everlearn.cli import app
from servers import Failed


@pytest.fixture
def run(server, capfd, monkeypatch, tmp_path):
    """Runs a command in this process, in a folder of its own, and gives both its outputs."""
    monkeypatch.setenv("EVERLEARN_URL", server.url)
    monkeypatch.chdir(tmp_path)

    def run(*words):
        with pytest.raises(SystemExit) as caught:
            app([str(word) for word in words])
        printed = capfd.readouterr()
        if caught.value.code:
            raise Failed(caught.value.code)
        return printed

    return run
