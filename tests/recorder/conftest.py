import json

import pytest


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "traces"


@pytest.fixture
def written(folder):
    """Reads the spans that are on disk."""
    return lambda: [json.loads(line) for file in sorted(folder.glob("*")) for line in file.read_text().splitlines()]
