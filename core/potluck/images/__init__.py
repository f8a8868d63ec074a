"""From a lock file to a reproducible OCI image, pinned by the digest of its config."""
