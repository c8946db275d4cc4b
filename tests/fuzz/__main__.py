"""`python -m fuzz COUNT [FIRST_SEED]`, with tests/ on the path. A seed always means the same case and instruction set.

Batches run in child processes, so that a crash can be traced to its seed and the rest still run.
"""

import collections
import multiprocessing
import os
import sys
import traceback
import warnings

import _dispatch_native

from dispatch.bindings.native import supported_isas
from dispatch.choice import table
from fuzz.trials import trial

BATCH = 2000
MAX_FAILURES = 10


def work(seeds, current, tallies):
    isas, ran = supported_isas(), collections.Counter()
    os.environ["DISPATCH_MAX_ISA"] = isas[-1 - seeds.start // BATCH % len(isas)]
    warnings.simplefilter("ignore")  # SciPy's, about NaN in its FFT
    try:
        for current.value in seeds:
            ran.update(trial(current.value))
    except Exception:
        traceback.print_exc(limit=-3)
        sys.exit(1)
    finally:
        tallies.put(ran)


def main(count, first=0):
    context = multiprocessing.get_context("fork")
    current, tallies, ran, failed = context.RawValue("q"), context.SimpleQueue(), collections.Counter(), []
    print(f"fuzzing {_dispatch_native.__file__}", flush=True)
    table.on_device("cpu")  # imported once, for all the children
    seed = first
    while seed < first + count and len(failed) < MAX_FAILURES:
        end = min(first + count, (seed // BATCH + 1) * BATCH)
        child = context.Process(target=work, args=(range(seed, end), current, tallies))
        child.start()
        child.join()
        if not tallies.empty():
            ran += tallies.get()
        if child.exitcode:
            failed.append(current.value)
            print(f"seed {current.value} FAILED with status {child.exitcode}", flush=True)
        seed = current.value + 1
    print(*(f"{times:9,} {name}" for name, times in sorted(ran.items())), sep="\n")
    print(f"{seed - first:,} cases on {', '.join(supported_isas())}; failed: {failed or 'none'}")
    return bool(failed)


sys.exit(main(*map(int, sys.argv[1:])))
