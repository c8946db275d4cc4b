"""How fast each family of processors is, as far as estimates need to know. Nothing is timed at run time.

The rates of Zen 3 and Zen 4 are checked against timings, with `python benchmarks choice`. The others follow from the
published widths of their units and caches. Estimates only rank candidates, so it is the proportions that matter.
"""

from typing import NamedTuple


class Rates(NamedTuple):
    """A `dsp_rates`. The sizes are bytes per cycle and core."""

    hertz: float
    multiplier_bytes: float  # a wider vector takes several turns
    vector_bytes: float  # the same for all other vector work, which mostly waits on loads and stores
    l2_bytes: float
    l3_bytes: float
    memory_bytes: float
    wake_seconds: float  # handing work to threads that are awake, and collecting them


RATES = {
    "Zen": Rates(3.0e9, 16, 16, 24, 12, 4, 2e-6),
    "Zen 3": Rates(3.1e9, 32, 32, 32, 16, 4.5, 1.5e-6),
    "Zen 4": Rates(3.5e9, 32, 32, 32, 16, 5, 1.4e-6),
    "Zen 5": Rates(3.5e9, 64, 48, 48, 20, 6, 1.4e-6),
    # Xeons reach their third-level cache, and each other, through a mesh.
    "Skylake server": Rates(2.7e9, 64, 32, 32, 6, 4, 2.5e-6),
    "Ice Lake server": Rates(3.0e9, 64, 40, 40, 7, 4, 2.5e-6),
    "Core": Rates(3.8e9, 32, 32, 32, 14, 5, 1.2e-6),
    "generic": Rates(3.0e9, 32, 32, 32, 12, 4.5, 1.5e-6),
}

_SKYLAKE_SERVER = 0x55
_LATER_INTEL_SERVERS = {0x6A, 0x6C, 0x8F, 0xCF, 0xAD, 0xAE}  # Ice Lake; Sapphire, Emerald and Granite Rapids
_DIAMOND_RAPIDS = 19


def nearest_family(vendor: str, family: int, model: int, has_avx512: bool, has_256_bit_path: bool) -> str:
    """A key of `RATES`, from what CPUID says."""
    if vendor == "GenuineIntel":
        if (family, model) == (6, _SKYLAKE_SERVER):
            return "Skylake server"
        is_server = family == _DIAMOND_RAPIDS or (family == 6 and model in _LATER_INTEL_SERVERS)
        return "Ice Lake server" if is_server else "Core"
    if vendor != "AuthenticAMD":
        return "generic"
    if (family, model) < (0x17, 0x30):
        return "Zen"
    if not has_avx512:
        return "Zen 3"
    return "Zen 4" if family < 0x1A or has_256_bit_path else "Zen 5"  # a laptop's Zen 5 has Zen 4's width
