import subprocess
import sys

import signrate


def test_every_public_name_exists():
    assert all(callable(getattr(signrate, name)) for name in signrate.__all__)


def test_the_package_and_its_command_load_no_heavy_library():
    code = "import sys, signrate.cli; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"numpy", "pandas", "matplotlib", "snakemake"} & set(loaded.stdout.split())
