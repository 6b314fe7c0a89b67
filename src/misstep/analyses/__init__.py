"""Questions that an analyst asks of a store: plain functions of a `Selection`."""
