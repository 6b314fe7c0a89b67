import json
import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent

# Set before anything loads, so that no test reads or creates the developer's own key.
os.environ["MISSTEP_KEY"] = "a key for tests only"
os.environ.pop("MISSTEP_SETTINGS", None)


@pytest.fixture(scope="session")
def shared():
    """Public data with known answers, kept beside the repository."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip("../shared is absent")
    return folder


@pytest.fixture(scope="session")
def samples():
    """The four home-made recorder shapes; data/README.md has their right answers."""
    return ROOT / "data" / "native"


@pytest.fixture(scope="session")
def native(samples):
    import misstep

    return misstep.load(samples)


@pytest.fixture(scope="session")
def airline(shared):
    import misstep

    return misstep.load(shared / "runs" / "tau_airline" / "runs")


@pytest.fixture(scope="session")
def demo():
    """The default simulated week. Shared between tests: do not label or change it."""
    import misstep

    return misstep.demo()


@pytest.fixture
def write_jsonl(tmp_path):
    def write(records, name="traces.jsonl"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
        return path

    return write
