"""Vega for the browser, sent by the kernel so that no network is needed."""

import contextlib
import hashlib
import os
from importlib import metadata, resources

import anywidget
import platformdirs

from misstep.charts.drawing import VEGA_LITE

_sent: anywidget.AnyWidget | None = None


def runtime() -> anywidget.AnyWidget:
    """The unseen widget that draws ``<ms-chart>`` elements. It weighs 0.9 MB, so a kernel makes only one."""
    global _sent
    if _sent is None or _sent.comm is None:

        class Runtime(anywidget.AnyWidget):
            _esm = _bundle()

        _sent = Runtime(layout={"display": "none"})
    return _sent


def _bundle() -> str:
    """Bundling takes seconds, so the result is kept in the user's cache folder."""
    source = resources.files(__package__).joinpath("runtime.js").read_text(encoding="utf-8")
    version = hashlib.sha256(f"{metadata.version('vl-convert-python')} {VEGA_LITE} {source}".encode()).hexdigest()
    cached = platformdirs.user_cache_path("misstep") / f"runtime-{version[:16]}.js"
    with contextlib.suppress(OSError):
        return cached.read_text(encoding="utf-8")

    import vl_convert

    bundle = vl_convert.javascript_bundle(source, vl_version=VEGA_LITE)
    with contextlib.suppress(OSError):  # a read-only home only makes it slower
        cached.parent.mkdir(parents=True, exist_ok=True)
        draft = cached.with_suffix(f".{os.getpid()}")
        draft.write_text(bundle, encoding="utf-8")
        draft.replace(cached)
    return bundle
