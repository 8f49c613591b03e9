"""The folder of real data, for the benchmarks, the scripts and the tests. README.md lists what it holds."""

import os
from pathlib import Path

DATA = Path(os.environ.get("UNBULK_BENCHMARK_DATA") or Path(__file__).resolve().parents[2] / "shared/data").expanduser()
