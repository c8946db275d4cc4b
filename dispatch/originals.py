"""The filters' last resort and their oracle: the very function of NumPy or SciPy that they stand in for."""

import numpy as np

from dispatch.core.dtypes import is_integer
from dispatch.core.implementation import Arguments, Implementation, Parameters, Plan
from dispatch.core.originals import original
from dispatch.core.problems import FilterProblem


class Original(Implementation[FilterProblem]):
    name = "reference.numpy"
    problem_type = FilterProblem

    def refusal(self, problem: FilterProblem) -> None:
        return None

    def estimate(self, problem: FilterProblem) -> float:
        return 1e-5 + problem.out.size * 5e-9 + problem.macs * 1e-9

    def plan(self, problem: FilterProblem, parameters: Parameters) -> Plan:
        function, options = original(problem.op), dict(problem.options)
        may_use_fft = not problem.filter.sums_directly
        inexact = is_integer(problem.sum_type) or problem.precision == "strict"

        def run(arguments: Arguments) -> None:
            x, w, changes = arguments.x, arguments.w, {}
            if problem.filter.is_ndimage:
                function(x, w, **options | {"output": arguments.out})
                return
            # SciPy's FFT spreads NaN and Inf over the whole result, and rounds large integers.
            if may_use_fft and (inexact or not (np.isfinite(x).all() and np.isfinite(w).all())):
                changes = {"method": "direct"}
            arguments.out[...] = function(x, w, **options | changes)

        return run


IMPLEMENTATIONS = (Original(),)
