import pytest

from lacuna.files.rows import read_records
from lacuna_client.types.files import ImportOptions


@pytest.fixture
def load(tmp_path):
    """Read text, bytes or a path. The file's name says nothing of its format."""

    def load(content, entity="feedback", skip_bad=False, **options):
        path = tmp_path / "upload"
        if not isinstance(content, str | bytes):
            content = content.read_bytes()
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_records(path, entity, ImportOptions(**options), skip_bad=skip_bad)

    return load
