"""A folder of Misstep's notebooks that belongs to the user, and JupyterLab on it."""

import hashlib
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from misstep.errors import MisstepError
from misstep.store import Store

_Source = str | os.PathLike[str]

#: What each notebook was when it was copied. One that differs from that now has been edited.
_COPIED = ".copied.json"


def shipped_notebooks() -> list[Path]:
    package = Path(__file__).parent
    checkout = package.parents[1]
    folder = checkout / "notebooks" if (checkout / "src" / "misstep").is_dir() else package / "notebooks"
    return sorted(folder.glob("*.ipynb"))


def copy_notebooks(folder: Path) -> list[Path]:
    """Add the notebooks that ``folder`` lacks and update those that were never edited. Returns all of them."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        copied = _read_record(folder / _COPIED)
        for notebook in shipped_notebooks():
            copy = folder / notebook.name
            if not copy.exists() or _digest(copy) == copied.get(notebook.name):
                copy.write_bytes(notebook.read_bytes())
                copied[notebook.name] = _digest(copy)
        (folder / _COPIED).write_text(json.dumps(copied, indent=1), encoding="utf-8")
    except OSError as error:
        raise MisstepError(f"Cannot put the notebooks in {folder}: {error.strerror}. Name another --folder.") from None
    return [folder / notebook.name for notebook in shipped_notebooks()]


def store_for(sources: _Source | Sequence[_Source], folder: _Source = ".") -> Path:
    """Where these sources are kept between visits, so that labels last and only what is new is loaded.

    That is a store in ``folder`` that is named after them, unless they are a store already.
    """
    given = [sources] if isinstance(sources, str | os.PathLike) else sources
    stores = [Store(source) for source in sorted(given, key=str)]
    if len(stores) == 1 and stores[0].exists:
        return stores[0].path
    named = b"\0".join(os.fsencode(store.path) for store in stores)
    return Path(folder) / f"{hashlib.sha256(named).hexdigest()[:8]}.misstep"


def command(first_notebook: Path, options: Sequence[str]) -> list[str]:
    """What starts JupyterLab, from this very environment."""
    as_root = ["--allow-root"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    root = f"--ServerApp.root_dir={first_notebook.parent}"
    return [sys.executable, "-m", "jupyterlab", os.fspath(first_notebook), root, *as_root, *options]


def _read_record(record: Path) -> dict[str, str]:
    """Without a readable record, every notebook counts as edited."""
    try:
        return json.loads(record.read_bytes())
    except (FileNotFoundError, ValueError):
        return {}


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
