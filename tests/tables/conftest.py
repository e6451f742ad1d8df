import pytest

from jaxreg.data.columns import dataset
from jaxreg.data.tables import blocks, delimited, read_table


@pytest.fixture
def read(tmp_path):
    """Saves text or bytes as a file, and opens it as a table."""

    def read(content, **options):
        path = tmp_path / "table"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return read


@pytest.fixture
def streamed(monkeypatch):
    """Makes a file of a few hundred bytes take the route of a huge one."""
    monkeypatch.setattr(blocks, "FIRST_BLOCK_BYTES", 256)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 128)
    monkeypatch.setattr(delimited, "_HEAD_BYTES", 128)
    monkeypatch.setattr(dataset, "HELD_BYTES", 0)


@pytest.fixture(params=["small", "streamed"])
def any_size(request):
    if request.param == "streamed":
        request.getfixturevalue("streamed")
