"""What an implementation is, and what its plans are called with."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeAlias, TypeVar

from dispatch.core.devices import Array
from dispatch.core.prepacked import Forms
from dispatch.core.problems import Problem
from dispatch.core.quant import Quant
from dispatch.core.version import VERSION

P = TypeVar("P", bound=Problem)
Clamp: TypeAlias = tuple[float, float] | None


@dataclass(slots=True)
class Arguments:
    """One call's values. Arrays match the problem's operands, and `out` overlaps none of the others."""

    out: Array
    x: Array
    w: Array
    bias: Array  # contiguous and of the sum's type (the result's if `narrow_bias`), or None
    residual: Array
    clamp: Clamp  # ReLU's too; integers within the sum's type where it acts on integers
    quant: Quant | None
    forms: Forms | None  # a prepacked `w` keeps its packed forms here


Plan: TypeAlias = Callable[[Arguments], None]
# A plan that reads only its arrays' addresses may have an attribute `make_shortcut(clamp, prepacked)`, which gives this
# or None. It takes `out, x, w, bias, residual, quant` as the caller spelled them, with no views, and returns 0 if it
# ran. Otherwise the plan itself is called.
Shortcut: TypeAlias = Callable[[Array, Array, Any, Array, Array, Quant | None], int]
Parameters: TypeAlias = Mapping[str, int]


class Implementation(ABC, Generic[P]):
    """One algorithm of one library, for one kind of problem."""

    name: str  # family.algorithm
    problem_type: type[P]

    @property
    def family(self) -> str:
        return self.name.partition(".")[0]

    @property
    def names(self) -> tuple[str, str]:
        """What it answers to in `impl=` and `disable`."""
        return self.name, self.family

    def absence(self) -> str | None:
        """Why the library cannot be used. This may load it, so selection asks only those about to run."""
        return None

    def late_refusal(self, problem: P) -> str | None:
        """A reason that only the loaded library can give. Like `absence`, it is asked only of those about to run."""
        return self.absence()

    def version(self) -> str:
        """The library's name and version, with no path. Asked only where it is not absent."""
        return f"dispatch {VERSION}"

    @abstractmethod
    def refusal(self, problem: P) -> str | None:
        """Why this problem cannot run here, as a sentence."""

    @abstractmethod
    def estimate(self, problem: P) -> float:
        """Seconds per call, for an accepted problem that is not empty."""

    @abstractmethod
    def plan(self, problem: P, parameters: Parameters) -> Plan:
        """Prepare an accepted problem that is not empty. This and the plan may raise `Declined`.

        `parameters` is empty or was once among `variants`, perhaps in another version.
        """

    def variants(self, problem: P) -> Sequence[Parameters]:
        """Other plan parameters that tuning should try."""
        return ()
