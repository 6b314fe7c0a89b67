import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from misstep.errors import SettingsError
from misstep.redaction import key


@pytest.fixture
def key_file(tmp_path, monkeypatch):
    path = tmp_path / "config" / "key"
    monkeypatch.delenv("MISSTEP_KEY")
    monkeypatch.setattr(key, "key_file", lambda: path)
    return path


def test_first_users_agree_on_one_private_key(key_file):
    with ThreadPoolExecutor(8) as pool:
        keys = set(pool.map(lambda _: key.find_key(), range(8)))
    assert len(keys) == 1
    assert list(key_file.parent.iterdir()) == [key_file]
    assert stat.S_IMODE(key_file.stat().st_mode) == 0o600


def test_the_files_text_works_as_the_variable(key_file, monkeypatch):
    from_file = key.find_key()
    monkeypatch.setenv("MISSTEP_KEY", key_file.read_text())
    key_file.unlink()
    assert key.find_key() == from_file
    assert not key_file.exists()


def test_an_empty_or_unusable_key_file_is_an_error(key_file):
    key_file.parent.write_text("a file where the folder should be")
    with pytest.raises(SettingsError, match="MISSTEP_KEY"):
        key.find_key()
    key_file.parent.unlink()
    key_file.parent.mkdir()
    key_file.write_text("\n")
    with pytest.raises(SettingsError, match="empty"):
        key.find_key()
