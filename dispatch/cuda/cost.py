"""Estimates for a GPU. They only rank the candidates: the rates are round figures for a large card, not measured."""

from dispatch.problems import Problem

LAUNCH_SECONDS = 5e-6
_MACS_PER_SECOND = 2e13
_BYTES_PER_SECOND = 2e12


def seconds(problem: Problem, efficiency: float) -> float:
    return (LAUNCH_SECONDS + problem.macs / _MACS_PER_SECOND + problem.bytes / _BYTES_PER_SECOND) / efficiency
