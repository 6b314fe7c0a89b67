"""The errors that Misstep raises on purpose. Each message names the cause and the remedy."""


class MisstepError(Exception):
    """Base of every error that is the input's fault rather than a bug."""


class LoadError(MisstepError):
    """The sources held nothing usable."""


class StoreError(MisstepError):
    """A store is missing, damaged, too new, or was written under another key."""


class SettingsError(MisstepError):
    """``misstep.toml`` cannot be understood."""


class QueryError(MisstepError):
    """A query, filter, column name or trace id does not fit the store."""
