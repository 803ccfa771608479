"""Time `protolens inspect` on small generated photos, to see that it grows in proportion.

    python -m benchmarks.inspecting OUT 12000 120000

One photo in a hundred is a mirrored copy of another, and one in a hundred is saved again.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from protolens.runtime.host import cpu_name, usable_cpus

_CLASSES, _SIDE = 20, 64


def write_photos(folder: Path, count: int) -> None:
    random = np.random.default_rng(0)
    for label in range(_CLASSES):
        (folder / f"class{label}").mkdir(parents=True)
    for number in range(count):
        if number % 100 not in (1, 2):
            blotches = Image.fromarray(random.integers(0, 256, (10, 10, 3), np.uint8))
            picture = blotches.resize((_SIDE, _SIDE), Image.Resampling.BICUBIC)
        saved = ImageOps.mirror(picture) if number % 100 == 1 else picture
        path = folder / f"class{number // 100 % _CLASSES}" / f"{number}.jpg"
        saved.save(path, quality=80 if number % 100 == 2 else 90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("counts", type=int, nargs="+")
    args = parser.parse_args()
    print(f"{cpu_name()}, {usable_cpus()} cores")
    for count in args.counts:
        if not (folder := args.out / str(count)).exists():
            write_photos(folder, count)
        command = [Path(sys.executable).with_name("protolens"), "inspect", folder, "--json"]
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            found = json.load(process.stdout)
            usage = os.wait4(process.pid, 0)[2]
        print(
            f"{count:,} photos: {time.perf_counter() - start:.1f} s, "
            f"{usage.ru_utime + usage.ru_stime:.1f} s of CPU, {usage.ru_maxrss / 2**10:.0f} MiB; "
            f"{len(found['left_out']):,} copies and {len(found['groups']):,} groups, "
            f"of {count // 100:,} each"
        )


if __name__ == "__main__":
    main()
