"""Polynomial identities, checked by exact arithmetic. The smallest plugin: start here."""
