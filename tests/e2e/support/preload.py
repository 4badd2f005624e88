"""Libraries that change what one program sees of its host."""

import subprocess
from pathlib import Path


def prefix(folder, name):
    """Compiles NAME.c, and returns the start of a command that preloads it."""
    library = folder / f"{name}.so"
    source = Path(__file__).with_name(f"{name}.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
    return ["env", f"LD_PRELOAD={library}", "ASAN_OPTIONS=verify_asan_link_order=0"]
