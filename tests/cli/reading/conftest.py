"""Fixtures that save some text and read it back."""

import pytest

from cli.reading.reader import exemplars
from everlearn.cli.reading import text_table as tables


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    """So that whatever depended on where a chunk ends would show."""
    monkeypatch.setattr(tables, "CHUNK_ROWS", 2)


@pytest.fixture
def read(tmp_path):
    def read(content, status=None, name="rows.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return exemplars(tmp_path / name, status, **options)

    return read


@pytest.fixture
def column(read):
    def column(cells, status=None, name="v", **options):
        text = f"{name},y\n" + "".join(f'"{cell}",a\n' for cell in cells)
        return [x and x[name] for x, _ in read(text, status, **options)]

    return column
