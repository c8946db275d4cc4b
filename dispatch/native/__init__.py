"""The implementations backed by csrc/."""

from dispatch.native import depthwise, direct, few_rows, planar, pool, small, softmax, winograd

IMPLEMENTATIONS = tuple(
    implementation
    for module in (direct, winograd, depthwise, planar, few_rows, small, pool, softmax)
    for implementation in module.IMPLEMENTATIONS
)
