"""Runs WorkUnit v0.2 coding and testing contracts on volunteers."""
