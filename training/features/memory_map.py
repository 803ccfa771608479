"""Equal rows of bfloat16 in an unnamed scratch file, so that memory does not grow with the data."""

import tempfile

import numpy as np
import torch
from torch import Tensor

from protolens.runtime.storage import writing_to
from protolens.training.features.cache import cache_folder


class MemoryMap:
    def __init__(self) -> None:
        self._folder = cache_folder("scratch")
        self._file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115

    def append(self, rows: Tensor) -> None:
        """All rows are appended before any is read."""
        self._shape = rows.shape[1:]
        with writing_to(self._folder):
            try:
                self._file.write(rows.cpu().bfloat16().contiguous().view(torch.int16).numpy().data)
                self._file.flush()
            except OSError:
                # Or what is left in the buffer would fail once more, noisily, at exit.
                self._file.close()
                raise

    def __getitem__(self, indices: Tensor) -> Tensor:
        rows = np.empty((len(indices), *self._shape), np.int16)
        for row, index in zip(rows, indices.tolist(), strict=True):
            self._file.seek(index * row.nbytes)
            self._file.readinto(row.data)
        return torch.from_numpy(rows).view(torch.bfloat16)
