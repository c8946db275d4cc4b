"""A graph's steps in order, and how values pass between them."""

from __future__ import annotations

import operator
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from dispatch.core.errors import UnsupportedError
from dispatch.onnx.graph import Graph, Node
from dispatch.onnx.loading import outer_names
from dispatch.onnx.operators.registry import UnfitError
from dispatch.onnx.recording import run_recorded
from dispatch.onnx.shapes import set_by_shapes
from dispatch.onnx.steps import Step, as_value

MOST_SHAPE_SETS = 64
_MOST_KEPT_BYTES = 1 << 22  # for each set of shapes
_NOTHING, _DISCARDED = 0, 1  # the slots of an input and of an output that are left out


class _Instruction(NamedTuple):
    function: Callable[..., Any]
    take: Callable[[list[Any]], Sequence[Any]]
    out: int | list[int]
    dead: list[int]  # slots that no later step reads
    step: Step


def _taker(slots: list[int]) -> Callable[[list[Any]], Sequence[Any]]:
    """`itemgetter` gives a sequence for one slot or none only by a slice."""
    if len(slots) > 1:
        return operator.itemgetter(*slots)
    return operator.itemgetter(slice(slots[0], slots[0] + 1) if slots else slice(0))


class Program:
    """It takes over the graph's constants, and lets go of each once its steps have their own form of it.

    Every operator that cannot run is noted in `faults`.
    """

    def __init__(self, graph: Graph, faults: list[Node]) -> None:
        self.steps, self._fallbacks = list[Step](), dict[Step, Callable[..., Any]]()
        self._slots = {"": _NOTHING, "\0": _DISCARDED}
        self._inputs = [self._slot(name) for name in graph.inputs]
        self._known = set_by_shapes(graph)
        read = set(graph.outputs)
        for node in list(graph.nodes()):
            try:
                self.steps.append(step := self._step(node, graph, faults))
            except UnsupportedError:
                faults.append(node)
                continue
            read.update(step.inputs)
            graph.remove(node)
            graph.forget_unread(set(node.reads) - read)
        self._outputs = [self._slot(name) for name in graph.outputs]
        self._all = self._instructions(self.steps)
        self._unknown = self._instructions(
            [step for step in self.steps if not self._known.issuperset(step.node.outputs)]
        )
        needed = {*(name for each in self._unknown for name in each.step.inputs), *graph.outputs}
        self._kept = [self._slot(name) for name in self._known & needed]
        self._all = [each._replace(dead=[slot for slot in each.dead if slot not in self._kept]) for each in self._all]
        self._start: list[Any] = [graph.constants.get(name) for name in self._slots]
        self._by_shapes: dict[Any, list[Any]] = {}

    def _slot(self, name: str) -> int:
        return self._slots.setdefault(name, len(self._slots))

    def _step(self, node: Node, graph: Graph, faults: list[Node]) -> Step:
        if node.op in ("If", "Loop"):
            node.attributes = {name: _Body(each, node.captured, faults) for name, each in node.attributes.items()}
        try:
            step = Step(node, graph)
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            raise error if isinstance(error, UnsupportedError) else _at(node, error) from None
        if node.parts:
            parts = Graph(node.parts, step.inputs, node.outputs, node.constants, graph.opsets)
            self._fallbacks[step] = _Parts(parts)
        return step

    def _instructions(self, steps: list[Step]) -> list[_Instruction]:
        alive, found = {_NOTHING, *self._outputs}, []
        for step in reversed(steps):
            taken, given = list(map(self._slot, step.inputs)), [self._slot(name or "\0") for name in step.node.outputs]
            dead = [slot for slot in {*taken, *given} if slot not in alive]
            found.append(_Instruction(step.function, _taker(taken), given if step.gives_many else given[0], dead, step))
            alive.update(taken)
        return found[::-1]

    def _execute(self, instructions: list[_Instruction], values: list[Any], is_recorded: bool) -> None:
        try:
            for function, take, out, dead, step in instructions:
                result = (
                    run_recorded(step, self._run_step, take(values))
                    if is_recorded
                    else self._run_step(step, take(values), function)
                )
                if type(out) is int:
                    values[out] = result if type(result) is np.ndarray else as_value(result)
                else:
                    for slot, each in zip(out, result, strict=False):  # type: ignore[arg-type]
                        values[slot] = as_value(each)
                for slot in dead:
                    values[slot] = None
        except (ValueError, TypeError, LookupError, ArithmeticError, RuntimeError, AttributeError) as error:
            raise _at(step.node, error) from error

    def _run_step(self, step: Step, inputs: Sequence[Any], function: Callable[..., Any]) -> Any:
        try:
            return function(*inputs)
        except UnfitError:
            fallback: Callable[..., Any] = self._fallbacks.get(step, step.run_on_reference)
            return fallback(*inputs)

    def __call__(self, inputs: Sequence[Any], is_recorded: bool = False) -> list[Any]:
        """What follows from the inputs' shapes alone is computed once for each set of them."""
        key = tuple([getattr(each, "shape", None) for each in inputs]) if self._known and not is_recorded else None
        start = self._by_shapes.get(key)
        values = (start or self._start).copy()
        for slot, value in zip(self._inputs, inputs, strict=True):
            values[slot] = value
        values[_NOTHING] = None  # an input with no name may have been written there
        self._execute(self._all if start is None else self._unknown, values, is_recorded)
        if key is not None and start is None:
            self._remember(key, values)
        return [values[slot] for slot in self._outputs]

    def _remember(self, key: Any, values: list[Any]) -> None:
        if any(type(values[slot]) is not np.ndarray for slot in self._kept):
            return
        if sum(values[slot].nbytes for slot in self._kept) > _MOST_KEPT_BYTES:
            return
        start = self._start.copy()
        for slot in self._kept:
            start[slot] = values[slot].copy("K")  # this run's results may be views of the original
            start[slot].flags.writeable = False  # so that the caller gets a copy
        if len(self._by_shapes) >= MOST_SHAPE_SETS:
            self._by_shapes.clear()
        self._by_shapes[key] = start

    def lines(self, indent: str = "") -> Iterator[str]:
        for step in self.steps:
            node = step.node
            mark = " [reference]" if step.is_reference else ""
            if self._known.issuperset(node.outputs):
                mark += " [once per shape]"
            yield f"{indent}{' + '.join(node.fused or [node.op])}  {node.name}{mark}"
            for body in node.attributes.values():
                if isinstance(body, _Body):
                    yield from body.program.lines(indent + "  ")


class _Parts:
    """The nodes that a fused step stands for. They become a program only if they are ever needed."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._lock, self._program = graph, threading.Lock(), cast(Program | None, None)

    def __call__(self, *inputs: Any) -> Any:
        with self._lock:
            if self._program is None:
                self._program = Program(self._graph, [])  # each of them has an operator of ours
        return self._program(inputs)[0]


def _at(node: Node, error: Exception) -> ValueError:
    return ValueError(f"{node.op} {node.name!r}: {error}")


class _Body:
    """A subgraph, as a function of its inputs and of all that its node captures."""

    def __init__(self, graph: Graph, captured: list[str], faults: list[Node]) -> None:
        outer = outer_names(graph)
        self._places, self.count = [captured.index(name) for name in outer], len(captured)
        self._output_types, graph.inputs = graph.output_types, graph.inputs + outer
        self.program = Program(graph, faults)

    def __call__(self, inputs: Sequence[Any], captured: Sequence[Any]) -> list[Any]:
        return self.program([*inputs, *(captured[place] for place in self._places)])

    def empty_scans(self, carried: int) -> list[Any]:
        """What a loop gathers in no rounds."""
        return [np.empty((0, *shape), dtype) for dtype, shape in self._output_types[1 + carried :]]
