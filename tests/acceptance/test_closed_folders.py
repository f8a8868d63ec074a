"""A folder that cannot be read is an error, and never passes for a missing or empty one."""

import os
import subprocess
import sys

import pytest

# With these, root may open anything.
WITHOUT_PRIVILEGE = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]


@pytest.mark.parametrize(
    ("home", "arguments"),
    [
        ("units/closed", "spend"),
        ("home", "server add units"),
        ("home", "server sync units"),
        ("home", "server add units/closed/one.json"),
    ],
)
def test_a_closed_folder_is_named(tmp_path, home, arguments):
    (tmp_path / "units/closed").mkdir(parents=True)
    (tmp_path / "units/closed").chmod(0)
    drop = WITHOUT_PRIVILEGE if os.geteuid() == 0 else []
    done = subprocess.run(
        [*drop, sys.executable, "-m", "potluck", *arguments.split()],
        cwd=tmp_path,
        env={**os.environ, "POTLUCK_HOME": home},
        capture_output=True,
        text=True,
    )
    (tmp_path / "units/closed").chmod(0o700)
    said = done.stdout + done.stderr
    assert done.returncode in (2, 3) and "Traceback" not in said
    assert "units/closed" in said and "Permission denied" in said
