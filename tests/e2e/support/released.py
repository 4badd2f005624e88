"""Earlier releases: what tests/e2e/released records of them, and the folders that they wrote.

GPUCAP_RELEASED may name a folder that has one for each release, with the `gpucap.conf` that it ran,
its captures `plain` and `packed`, its `stats.json`, and the names of its metrics in `metrics.txt`.
"""

import os
import shutil
from pathlib import Path

import pytest

RECORDS = Path(__file__).resolve().parents[1] / "released"
NAMED = os.environ.get("GPUCAP_RELEASED")
FOLDER = Path(NAMED).resolve() if NAMED else None


def recorded():
    """For parametrising."""
    return [pytest.param(path, id=path.name) for path in sorted(RECORDS.iterdir())]


def rows(path):
    """The words of each line that is no comment."""
    return [line.split() for line in path.read_text().splitlines() if not line.startswith("#")]


def names():
    """For parametrising. With no folder there is one placeholder, so that a skip is reported."""
    if FOLDER is None:
        return ["no-release"]
    found = sorted(path.name for path in FOLDER.iterdir() if path.is_dir())
    assert found, f"GPUCAP_RELEASED names {FOLDER}, which holds no release"
    return found


def copy(name, to):
    """A copy of a release's folder that may be changed."""
    if FOLDER is None:
        pytest.skip("GPUCAP_RELEASED is not set")
    shutil.copytree(FOLDER / name, to, copy_function=shutil.copyfile, dirs_exist_ok=True)
    for folder in [to, *filter(Path.is_dir, to.iterdir())]:
        folder.chmod(0o755)
    return to
