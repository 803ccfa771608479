"""What this machine, or this container's share of it, offers."""

import ctypes
import math
import os
import platform
from contextlib import suppress
from functools import cache
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")


def usable_cpus() -> int:
    """Cores that this process may keep busy, by its affinity and its cgroup's quota."""
    cores = os.process_cpu_count()
    own_group = _read(Path("/proc/self/cgroup")).rpartition("0::/")[2].strip()
    return max(1, math.floor(min(cores or 1, cpu_quota(_CGROUP, own_group))))


def cpu_quota(root: Path, group: str) -> float:
    """The tightest quota, in cores, of cgroup v2 `group` and its parents, or of cgroup v1."""
    limits = [_read(root / folder / "cpu.max") for folder in (Path(group), *Path(group).parents)]
    limits.append(f"{_read(root / 'cpu/cpu.cfs_quota_us')} {_read(root / 'cpu/cpu.cfs_period_us')}")
    pairs = (limit.split() for limit in limits)
    quotas = (int(pair[0]) / int(pair[1]) for pair in pairs if pair and pair[0].isdigit())
    return min(quotas, default=math.inf)


def cpu_flags() -> set[str]:
    return set(_cpu_info().get("flags", "").split())


def has_bfloat16() -> bool:
    return bool(cpu_flags() & {"avx512_bf16", "amx_bf16"})


def cpu_name() -> str:
    name = _cpu_info().get("model name") or platform.processor() or platform.machine()
    features = {"amx_bf16": "AMX", "avx512_vnni": "VNNI", "avx512_bf16": "bfloat16"}
    present = [feature for flag, feature in features.items() if flag in cpu_flags()]
    return f"{name} ({', '.join(present)})" if present else name


def release_memory() -> None:
    """glibc keeps what was freed, and a container's limit counts it."""
    with suppress(OSError, AttributeError):
        ctypes.CDLL("libc.so.6").malloc_trim(0)


@cache
def _cpu_info() -> dict[str, str]:
    first_core = _read(Path("/proc/cpuinfo")).partition("\n\n")[0]
    pairs = (line.partition(":") for line in first_core.splitlines())
    return {key.strip(): value.strip() for key, _, value in pairs}


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
