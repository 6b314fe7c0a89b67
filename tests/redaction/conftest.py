import pytest

from misstep.redaction import Redactor
from misstep.settings import Settings


@pytest.fixture(scope="session")
def redactor():
    return Redactor(b"a key", Settings())


@pytest.fixture
def configured():
    """Makes a redactor from a ``[redaction]`` section."""
    return lambda **section: Redactor(b"a key", Settings({"redaction": section}))
