import os
import subprocess
import sys

KERNEL = """
import sys
from unbulk._core.jit import kernel

def double(x):
    return 2 * x

double.__module__ = "unbulk.example"
sys.modules["unbulk.example"] = sys.modules[__name__]
double = kernel(double)
"""


def test_a_read_only_install_compiles_once_and_says_so(tmp_path):
    (tmp_path / "example.py").write_text(KERNEL)
    (tmp_path / "__pycache__").touch()  # a file in a folder's place stops even root
    (tmp_path / "scratch").mkdir()
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME"], str(tmp_path / "example.py"))
    env = {**os.environ, **homes, "TMPDIR": str(tmp_path / "scratch"), "NUMBA_CACHE_DIR": ""}
    command = [sys.executable, "-c", "from example import double; print(double(2), len(double.stats.cache_hits))"]
    first, second = (subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True) for _ in range(2))
    assert (first.stdout, second.stdout) == ("4 0\n", "4 1\n"), first.stderr
    assert ("Compiling" in first.stderr, "Compiling" in second.stderr) == (True, False)
