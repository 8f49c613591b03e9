"""Time every public function in its docstring's example, on simulated data of any size.

python benchmarks/every_function.py [SAMPLES [GENES [CELLS [SIDE]]]] [--fresh] [--only NAME ...]

SIDE is the number of spots along a section. Times are CPU seconds, and plots are drawn. Examples on inline data keep
their size. With --fresh, each call is also made in a new process, where it loads its libraries and cached kernels.
"""

import argparse
import copy
import doctest
import pickle
import subprocess
import sys
import time
import warnings
from collections import Counter
from functools import partial, wraps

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
        rows[name] = {}
        if fresh:
            sent = pickle.dumps((name, arguments, options))
            child = subprocess.run([sys.executable, __file__, "--child"], input=sent, capture_output=True, check=True)
            rows[name]["fresh"] = float(child.stdout.split()[-1])
        result, rows[name]["seconds"] = time_call(name, function, arguments, options)
        return result

    return call


def run_examples(names, *, fresh):
    """Run each function's example. Openings that many share, such as a fit, are made once and copied."""
    import matplotlib.pyplot as plt

    parse = doctest.DocTestParser().get_examples
    examples = {
        name: tuple(step.source for step in parse(public(name).__doc__) if not step.options.get(doctest.SKIP))
        for name in names
    }
    uses = Counter(steps[:end] for steps in examples.values() for end in range(len(steps)))
    rows, saved = {}, {(): {}}
    for name, steps in examples.items():
        own = next(index for index, step in enumerate(steps) if f"ub.{name}(" in step)
        start = max(end for end in range(own + 1) if steps[:end] in saved)
        scope, function = {"ub": ub, **copy.deepcopy(saved[steps[:start]])}, public(name)
        for index in range(start, own):
            exec(steps[index], scope)
            if uses[opening := steps[: index + 1]] > 3 and all(
                line.startswith(("import unbulk", "ub.", "bulk", "spots")) for line in opening
            ):
                saved[opening] = copy.deepcopy({key: scope[key] for key in ("bulk", "cells", "spots") if key in scope})
        space, _, member = name.partition(".")
        setattr(getattr(ub, space), member, timed(name, rows, fresh=fresh))
        exec(steps[own], scope)
        setattr(getattr(ub, space), member, function)
        plt.close("all")
    return pd.DataFrame(rows).T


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
        setattr(ub.datasets, name, partial(getattr(ub.datasets, name), **own))
    names = [f"{space}.{name}" for space in ("pp", "tl", "get", "pl") for name in getattr(ub, space).__all__]
    table = run_examples(given.only or names, fresh=given.fresh)
    print(table.sort_values("seconds", ascending=False).round(2).to_string())


if __name__ == "__main__":
    main()
