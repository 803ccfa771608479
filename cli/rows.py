"""`predict --csv`: a row for each file, written as its reply comes."""

import io
import sys
from collections.abc import Sequence
from pathlib import Path

from protolens.cli.output import printable
from protolens.runtime.rows import reply_header, reply_row
from protolens.runtime.tables import TableWriter
from protolens.schemas.errors import ErrorReply
from protolens.schemas.reply import Options, Reply


class Rows:
    def __init__(self, files: Sequence[Path], names: Sequence[str], options: Options) -> None:
        """`names` are the model's. `options` must ask for no more alternatives than it has."""
        self._options, self._on_screen = options, sys.stdout.isatty()
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")
        self._header = reply_header(options.alternatives) + ["sentence"] * options.sentence
        self._table = TableWriter(
            sys.stdout, ["file", *self._header, "error"], [*map(str, files), *names]
        )

    def write(self, file: Path, reply: Reply | ErrorReply) -> None:
        row: list[object] = [str(file)]
        if isinstance(reply, ErrorReply):
            # Nobody has classified this photo, so a filter on `review` must find it.
            row += [True if name == "review" else None for name in self._header]
            row.append(reply.error.message)
        else:
            row += reply_row(reply, self._options.alternatives)
            row += [*[reply.sentence] * self._options.sentence, None]
        if self._on_screen:
            row = [printable(cell) if isinstance(cell, str) else cell for cell in row]
        self._table.write(row)
