"""Time every public function in its docstring's example, on simulated data of any size.

python benchmarks/every_function.py [SAMPLES [GENES [CELLS [SIDE]]]] [--fresh] [--only NAME ...]

SIDE is the number of spots along a section. Times are CPU seconds, and plots are drawn. Examples on inline data keep
their size. With --fresh, each call is also made in a new process, where it loads its libraries and cached kernels.
"""

import argparse
import doctest
import pickle
import subprocess
import sys
import time
import warnings
from functools import lru_cache, wraps

import pandas as pd

import unbulk as ub


def time_call(name, function, arguments, options):
    """Return a call's result and its CPU time."""
    start = time.process_time()
    result = function(*arguments, **options)
    if name.startswith("pl."):
        sys.modules["matplotlib.pyplot"].gcf().canvas.draw()
    return result, time.process_time() - start


def public(name):
    """Find a function by a name such as tl.prism."""
    space, _, member = name.partition(".")
    return getattr(getattr(ub, space), member)


def timed(name, rows, *, fresh):
    """Wrap a function so that its calls are entered in `rows`."""
    function = public(name)

    @wraps(function)
    def call(*arguments, **options):
        sent = pickle.dumps((name, arguments, options)) if fresh else b""
        result, seconds = time_call(name, function, arguments, options)
        rows[name] = {"seconds": seconds}
        if fresh:
            child = subprocess.run([sys.executable, __file__, "--child"], input=sent, capture_output=True, check=False)
            rows[name]["fresh"] = None if child.returncode else float(child.stdout.split()[-1])  # as for a path in use
        return result

    return call


def run_examples(names, *, fresh):
    """Run each function's example up to its own call."""
    import matplotlib.pyplot as plt

    rows = {}
    for name in names:
        function, scope, (space, _, member) = public(name), {}, name.partition(".")
        setattr(getattr(ub, space), member, timed(name, rows, fresh=fresh))
        for step in doctest.DocTestParser().get_examples(function.__doc__):
            if name not in rows and not step.options.get(doctest.SKIP):
                exec(step.source, scope)
        setattr(getattr(ub, space), member, function)
        plt.close("all")
        print(name, end=" ", file=sys.stderr, flush=True)
    return pd.DataFrame(rows).T


def resized(simulate, sizes):
    """Simulate at these sizes, and keep the last few, which take longer to make than to analyse."""
    cached = lru_cache(3)(simulate)
    return lambda **options: [part.copy() for part in cached(**sizes | options)]


def main():
    """Print the times, the longest first."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int)
    parser.add_argument("--fresh", action="store_true")
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    ub.settings.verbosity = "warning"
    warnings.simplefilter("ignore")
    if given.child:
        name, arguments, options = pickle.load(sys.stdin.buffer)
        print(time_call(name, lambda: public(name)(*arguments, **options), (), {})[1])
        return
    sizes = dict(zip(("n_samples", "n_genes", "n_cells", "side"), given.sizes, strict=False))
    for name, unused in (("simulated_tumours", "side"), ("simulated_sections", "n_samples")):
        own = {size: value for size, value in sizes.items() if size != unused}
        setattr(ub.datasets, name, resized(getattr(ub.datasets, name), own))
    names = [f"{space}.{name}" for space in ("pp", "tl", "get", "pl") for name in getattr(ub, space).__all__]
    table = run_examples(given.only or names, fresh=given.fresh)
    print(table.sort_values("seconds", ascending=False).round(2).to_string())


if __name__ == "__main__":
    main()
