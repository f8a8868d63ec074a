"""The volunteer: it leases units, attempts them, verifies and uploads."""
