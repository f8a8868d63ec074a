"""Where Potluck keeps things."""

import os
from pathlib import Path

import platformdirs

SYSTEM_HOME = Path("/var/lib/potluck")
"""In the container, and for a service that root installed."""


def _chosen(variable: str, default: Path) -> Path:
    return Path(os.environ.get(variable) or default).expanduser().absolute()


def exists(path: Path) -> bool:
    """Unlike `Path.exists`, this raises when it cannot tell, as behind a closed folder."""
    try:
        path.stat()
    except FileNotFoundError, NotADirectoryError:
        return False
    return True


def config_dir() -> Path:
    return _chosen("POTLUCK_HOME", platformdirs.user_config_path("potluck"))


def state_dir() -> Path:
    return _chosen("POTLUCK_HOME", platformdirs.user_state_path("potluck"))


def image_dir() -> Path:
    """Apart from the home, so that all homes on a machine share their images."""
    return _chosen("POTLUCK_IMAGE_DIR", platformdirs.user_cache_path("potluck") / "images")
