"""The implementations backed by csrc/."""

from dispatch.native import direct, few_rows, planar, pool, small, softmax, winograd

IMPLEMENTATIONS = tuple(
    implementation
    for module in (direct, winograd, planar, few_rows, small, pool, softmax)
    for implementation in module.IMPLEMENTATIONS
)
