"""Serving a Lake project: its image, its sorries, and the patch that fills them."""
