"""A folder of Parquet files, how it changes safely, and how it is queried."""

from misstep.store.folder import Commit, Manifest, Store
from misstep.store.opened import OpenStore
from misstep.store.selection import Selection

__all__ = ["Commit", "Manifest", "OpenStore", "Selection", "Store"]
