"""Locks and installs conda-forge packages."""

import asyncio
import json
import shutil
from pathlib import Path
from typing import Any

import rattler

from potluck.errors import ImageError
from potluck.images.layers import file_digest
from potluck.images.progress import announce, shows_bars
from potluck.images.recipe import Recipe, package_folder
from potluck.images.store import PREFIX

CHANNEL = "conda-forge"
GLIBC = "2.34"
"""The version that `sysroot_linux-64` puts into every image."""


def write_lock(recipe: Recipe) -> None:
    """Solve for the newest packages that fit the recipe. This moves the image's pin."""
    machine = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in (("__glibc", GLIBC), ("__unix", "0"), ("__linux", "5"))
    ]
    specs = [*recipe.packages, "bash", f"sysroot_linux-64 {GLIBC}.*"]
    try:
        records = asyncio.run(
            rattler.solve(
                [CHANNEL],
                specs,
                platforms=["linux-64", "noarch"],
                virtual_packages=machine,
            )
        )
    except Exception as error:  # rattler's errors share no base class
        raise ImageError(f"cannot solve the packages of {recipe.name}: {error}") from error
    lines = sorted(
        json.dumps(
            {
                "name": record.name.normalized,
                "version": str(record.version),
                "build": str(record.build),
                "subdir": record.subdir,
                "file": record.file_name,
                "size": record.size,
                "sha256": (record.sha256 or b"").hex(),
                **({"noarch": "python"} if record.noarch.python else {}),
            }
        )
        for record in records
    )
    recipe.lock_file.write_text("[\n" + ",\n".join(lines) + "\n]\n")


def _is_intact(folder: Path, package: dict[str, Any]) -> bool:
    """Whether a cached package is the locked one, with every file as its own list describes."""
    try:
        json.loads((folder / "info/index.json").read_bytes())
        for entry in json.loads((folder / "info/paths.json").read_bytes())["paths"]:
            path = folder / entry["_path"]
            path.lstat()
            if (
                entry["path_type"] == "hardlink"
                and file_digest(path) != f"sha256:{entry['sha256']}"
            ):
                return False
        return bytes.fromhex(package["sha256"]) in Path(f"{folder}.lock").read_bytes()
    except OSError, ValueError, LookupError, TypeError:
        return False


def _clear_damaged(recipe: Recipe, cache: Path) -> list[dict[str, Any]]:
    """Returns the packages that have to be fetched. rattler trusts whatever it finds cached."""
    missing = []
    for package in recipe.locked():
        if not _is_intact(folder := cache / package_folder(package), package):
            Path(f"{folder}.lock").unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            missing.append(package)
    return missing


def install(recipe: Recipe, prefix: Path, cache: Path) -> None:
    """Unpack the locked packages, checked by hash. No script of theirs runs."""
    channel = rattler.Channel(CHANNEL).base_url
    records = [
        rattler.RepoDataRecord(
            rattler.PackageRecord(
                package["name"],
                package["version"],
                rattler.BuildString(package["build"]),
                0,
                package["subdir"],
                sha256=bytes.fromhex(package["sha256"]),
                size=package["size"],
                noarch=package.get("noarch"),
            ),
            package["file"],
            f"{channel}{package['subdir']}/{package['file']}",
            channel,
        )
        for package in recipe.locked()
    ]
    if missing := _clear_damaged(recipe, cache):
        size = max(1, sum(package["size"] for package in missing) // 10**6)
        announce(f"Fetching the {recipe.name} image's packages ({size} MB, once)...")
    try:
        asyncio.run(
            rattler.install(
                records,
                prefix,
                cache_dir=cache,
                platform=rattler.Subdir("linux-64"),
                alternative_target_prefix=PREFIX,
                execute_link_scripts=False,
                show_progress=bool(missing) and shows_bars(),
            )
        )
    except Exception as error:
        raise ImageError(f"cannot fetch the packages of {recipe.name}: {error}") from error
