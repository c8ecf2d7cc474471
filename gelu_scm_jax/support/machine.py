"""What this machine has."""

import atexit
import gc
import itertools
import math
import os
import platform
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from gelu_scm_jax.support.errors import InputError

_GROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP, _STATM = Path("/proc/self/cgroup"), Path("/proc/self/statm")
_PROCESSOR_FIELDS = ("vendor_id", "model", "flags", "CPU implementer", "CPU part", "Features")


def host_memory() -> float:
    """Bytes that this process may use: on the machine, in its control groups and under ulimit."""
    limits = [math.inf, *_group_limits()]
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    with suppress(ImportError):
        import resource

        # These limits count address space, of which JAX has reserved much.
        for kind, field in [(resource.RLIMIT_AS, 0), (resource.RLIMIT_DATA, 5)]:
            if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                with suppress(OSError):
                    limit -= int(_STATM.read_text().split()[field]) * resource.getpagesize()
                limits.append(max(limit, 0))
    return min(limits)


def _group_limits() -> Iterator[int]:
    """Those of this process's control group and all above it. Slurm sets them on the job's."""
    groups = ["0::/"]
    with suppress(OSError):
        groups += _MEMBERSHIP.read_text().splitlines()
    for _, controllers, name in (line.split(":", 2) for line in groups):
        if controllers and "memory" not in controllers.split(","):
            continue
        file = "memory.limit_in_bytes" if controllers else "memory.max"
        group = Path(name.lstrip("/"))
        for each in (group, *group.parents):
            with suppress(OSError, ValueError):
                yield int((_GROUPS / controllers / each / file).read_text())


def require_room(size: float, what: str, advice: str) -> None:
    if size > (limit := host_memory()) / 2:
        raise InputError(
            f"{what} needs {size / 2**30:,.1f} GiB, over half of the {limit / 2**30:,.1f} GiB that "
            f"this process may use; {advice}."
        )


def exit_promptly() -> None:
    """For a process of our own. Python would collect the garbage of every library as it ends."""
    atexit.register(gc.freeze)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def processor() -> str:
    """The CPU's model and instruction sets, for which machine code is made."""
    with suppress(OSError), Path("/proc/cpuinfo").open() as lines:
        first_core = itertools.takewhile(str.strip, lines)
        return "".join(line for line in first_core if line.startswith(_PROCESSOR_FIELDS))
    # Where the instruction sets are not listed, code stays with the machine that made it.
    return f"{platform.machine()} {platform.processor()} {platform.node()}"
