"""Where `predict --render` writes its pictures."""

from collections.abc import Sequence
from pathlib import Path

from protolens.schemas.errors import UserError

# Leaves room for a number and the suffix within the 255 bytes of a file name.
_LONGEST_STEM = 200


def picture_paths(
    files: Sequence[Path], arguments: Sequence[Path], folder: Path, overwrite: bool
) -> list[Path]:
    """A path of its own for each file: `birds/wren/1.jpg`, found in `birds`, gets `wren-1.png`."""
    if folder.exists() and not folder.is_dir():
        raise UserError(f"--render takes a folder, and {folder} is a file.")
    roots = [path for path in arguments if path.is_dir()]
    inputs, taken, paths = {file.resolve() for file in files}, set(), []
    for file in files:
        root = next((each for each in roots if file.is_relative_to(each)), file.parent)
        joined = "-".join((*file.relative_to(root).parent.parts, file.stem))
        name = stem = joined.encode(errors="replace")[-_LONGEST_STEM:].decode(errors="ignore")
        number = 1
        # Some file systems ignore case.
        while name.casefold() in taken:
            number += 1
            name = f"{stem}-{number}"
        taken.add(name.casefold())
        path = folder / f"{name}.png"
        if path.resolve() in inputs:
            raise UserError(f"{path} is one of the images. Choose another folder for --render.")
        if path.exists() and not overwrite:
            raise UserError(f"{path} exists. Choose another --render, or add --overwrite.")
        paths.append(path)
    return paths
