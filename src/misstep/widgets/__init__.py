"""Interactive views for Jupyter. They need no network and no JavaScript build step."""
