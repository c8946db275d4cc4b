"""Attention, norms and pools beside PyTorch's, on the same plain arrays."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

import race
import scoring
from training import TOLERANCE, Shape, library, normal


class Function(NamedTuple):
    """`code` is an expression over the arrays a, b and c, and the library `f`. `theirs` is PyTorch's, if it differs."""

    suite: str
    name: str
    shapes: list[Shape]
    code: str
    theirs: str = ""

    def ways(self, contestant: str, threads: int) -> Iterator[race.Way]:
        functions, _, take = library(contestant, threads)
        names = {"f": functions}
        for seed, shape in enumerate(self.shapes):
            names["abc"[seed]] = take(normal((len(self.shapes), *shape), "float32")[seed])
        code = self.theirs if contestant == "torch" and self.theirs else self.code
        compiled = compile(code, self.name, "eval")
        yield "", lambda: eval(compiled, names), np.array

    def wrong(self, answers: scoring.Answers) -> list[str]:
        return scoring.unlike(answers, "torch", TOLERANCE)


def _attention(name: str, queries: Shape, keys: Shape, is_causal: bool = False) -> Function:
    arguments = f"a, b, c, is_causal={is_causal}"
    theirs = f"f.scaled_dot_product_attention({arguments}, enable_gqa={queries[1] != keys[1]})"
    return Function("attention", name, [queries, keys, keys], f"f.attention({arguments})", theirs)


FUNCTIONS = [
    _attention("encoder", (4, 6, 256, 64), (4, 6, 256, 64)),
    _attention("windows", (64, 3, 49, 32), (64, 3, 49, 32)),
    _attention("cross", (1, 8, 1024, 40), (1, 8, 77, 40)),
    _attention("prompt", (1, 12, 700, 64), (1, 12, 700, 64), is_causal=True),
    _attention("decoding", (1, 16, 1, 64), (1, 4, 1500, 64)),
    Function("norms", "tokens", [(800, 768), (768,), (768,)], "f.layer_norm(a, b, c)", "f.layer_norm(a, [768], b, c)"),
    Function("norms", "pixels", [(3136, 96), (96,), (96,)], "f.layer_norm(a, b, c)", "f.layer_norm(a, [96], b, c)"),
    Function("norms", "scores", [(12, 197, 197)], "f.softmax(a, -1)"),
    Function("norms", "classes", [(1, 21, 128, 128)], "f.softmax(a, 1)"),
    Function("pools", "after-stem", [(1, 64, 112, 112)], "f.max_pool2d(a, 3, 2, 1)"),
    Function("pools", "halving", [(8, 48, 60, 60)], "f.avg_pool2d(a, 2)"),
    Function("pools", "global", [(4, 1280, 7, 7)], "f.adaptive_avg_pool2d(a, 1)"),
    Function("pools", "volume", [(1, 16, 48, 48, 48)], "f.max_pool3d(a, 2)"),
]


def main() -> int:
    return scoring.run(__doc__, FUNCTIONS, ["torch"])
