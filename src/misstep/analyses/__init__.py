"""Questions that an analyst asks of a store: plain functions of a `Selection`.

``groups``, ``percentiles``, ``sides`` and ``display`` are what the others share: the ``by`` argument, weighted
percentiles, a baseline and a candidate, and results that print themselves.
"""
