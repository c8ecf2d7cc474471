"""What this machine has."""

import itertools
import math
import os
import platform
from contextlib import suppress
from pathlib import Path

_PROCESSOR_FIELDS = ("vendor_id", "model", "flags", "CPU implementer", "CPU part", "Features")


def host_memory() -> float:
    """Bytes on the machine, or in its container."""
    limits = [math.inf]
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    with suppress(ValueError, OSError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(limits)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def processor() -> str:
    """The CPU's model and instruction sets, for which machine code is made."""
    with suppress(OSError), Path("/proc/cpuinfo").open() as lines:
        first_core = itertools.takewhile(str.strip, lines)
        return "".join(line for line in first_core if line.startswith(_PROCESSOR_FIELDS))
    # Where the instruction sets are not listed, code stays with the machine that made it.
    return f"{platform.machine()} {platform.processor()} {platform.node()}"
