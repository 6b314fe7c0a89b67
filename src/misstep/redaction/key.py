"""The pseudonym key, which lives outside every store."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

import platformdirs

from misstep.errors import SettingsError

VARIABLE = "MISSTEP_KEY"


def key_file() -> Path:
    return platformdirs.user_config_path("misstep", appauthor=False) / "key"


def find_key() -> bytes:
    """``$MISSTEP_KEY``, else the user's key file, made on first use. The file's text works as the variable."""
    if key := os.environ.get(VARIABLE, "").strip():
        return os.fsencode(key)
    path = key_file()
    try:
        if not path.exists():
            _create(path)
        key = path.read_text(encoding="utf-8-sig").strip()
    except (OSError, UnicodeError) as error:
        raise SettingsError(f"Cannot use the pseudonym key {path}: {error}. Set {VARIABLE} instead.") from None
    if not key:
        raise SettingsError(f"The pseudonym key {path} is empty. Restore it, or delete it to get a new one.")
    return key.encode()


def _create(path: Path) -> None:
    # A link appears whole and never replaces a file, so processes that start together agree on one key.
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=path.parent, encoding="ascii") as draft:
        draft.write(secrets.token_hex(32) + "\n")
        draft.flush()
        os.fsync(draft.fileno())
        with suppress(FileExistsError):
            os.link(draft.name, path)
