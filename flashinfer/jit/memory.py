"""How many compilers fit into memory."""

import re
from pathlib import Path

from flashinfer_gemm import env

_MIB = 1 << 20


def available_mb(root: Path = Path("/")) -> int:
    """Returns the memory that new processes can take, within the limits of this one's cgroups."""
    meminfo = (root / "proc/meminfo").read_text()
    room = [int(re.findall(r"MemAvailable:\s*(\d+) kB", meminfo)[0]) * 1024]
    for line in (root / "proc/self/cgroup").read_text().splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers:
            mount, limit_file, used_key = "sys/fs/cgroup", "memory.max", "anon"
        elif "memory" in controllers.split(","):
            mount, limit_file, used_key = (
                "sys/fs/cgroup/memory",
                "memory.limit_in_bytes",
                "total_rss",
            )
        else:
            continue
        group = Path(name.lstrip("/"))
        for folder in (root / mount / level for level in (group, *group.parents)):
            limit = folder / limit_file
            if limit.is_file() and (value := limit.read_text().strip()) != "max":
                # The group's page cache, which a checkpoint fills, gives way and so is not counted.
                stat = folder / "memory.stat"
                text = stat.read_text() if stat.is_file() else ""
                used = re.findall(rf"^{used_key} (\d+)$", text, re.MULTILINE)
                room.append(int(value) - sum(map(int, used)))
    return min(room) // _MIB


def parallel_jobs(needs_mb: list[int], room_mb: int) -> int:
    """Returns how many of these compilations may run at once, whichever of them coincide."""
    largest = sorted(needs_mb, reverse=True)[: env.max_jobs()]
    return max(1, sum(sum(largest[: count + 1]) <= room_mb for count in range(len(largest))))
