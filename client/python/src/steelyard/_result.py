"""What results share: a table in a terminal or a notebook, a page of figures, and a folder."""

import html
import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any, SupportsIndex, TypeVar

from steelyard._files import PathLike, write_files
from steelyard._record import Origin
from steelyard.errors import Error, verdict
from steelyard.v1.table_pb2 import FileChunk

Row = TypeVar("Row")
Export = Callable[[], Iterable[FileChunk]]

_LONG_TABLE, _MANY_MEMBERS, _FIRST_MEMBERS = 100, 16, 3
_MOST_SHOWN_ROWS = 60


class ByName(list[Row]):
    """A list whose rows can also be found by their `name`."""

    def __getitem__(self, key: str | SupportsIndex | slice) -> Any:
        if not isinstance(key, str):
            return super().__getitem__(key)
        return {row.name: row for row in self}[key]  # type: ignore[attr-defined]


def rounded(value: float, scale: float) -> str:
    """To the second digit of `scale`."""
    if not (0 < scale < math.inf and math.isfinite(value)):
        return f"{value:.6g}"
    place = math.floor(math.log10(scale)) - 1
    if place >= -8 and abs(value) < 1e9:
        return f"{value:.{max(0, -place)}f}"
    return f"{value:.{max(0, math.floor(math.log10(abs(value) or scale)) - place)}e}"


def fields(message: Any, *leave_out: str) -> dict[str, Any]:
    """A message's numbers and text. Those that are unset are NaN."""
    return {
        field.name: (
            math.nan
            if field.has_presence and not message.HasField(field.name)
            else getattr(message, field.name)
        )
        for field in message.DESCRIPTOR.fields
        if field.message_type is None and field.name not in leave_out
    }


def files_among(replies: Iterable[Any]) -> list[FileChunk]:
    return [reply.file for reply in replies if reply.HasField("file")]


class Result:
    """Subclasses give `_columns`, and `_rows` if that is not what a reader wants to see."""

    _origin: Origin | None = None
    _files_from: Export | None = None

    def _columns(self) -> Any:
        """What pandas makes a DataFrame of."""
        raise NotImplementedError

    def _verdict(self) -> str:
        return ""

    def _remarks(self) -> Iterable[str]:
        """The lines under the table."""
        return ()

    def _rows(self) -> Sequence[Sequence[str]]:
        """The first holds the headings."""
        columns = self._columns()
        shown = (column[: _MOST_SHOWN_ROWS + 1] for column in columns.values())
        cell = "{:.6g}".format
        rows = ([c if isinstance(c, str) else cell(c) for c in r] for r in zip(*shown, strict=True))
        return [list(columns), *rows]

    def _files(self) -> Iterable[FileChunk]:
        if self._files_from is None:
            raise Error("this result does not have its files")
        return self._files_from()

    def _page(self) -> bytes:
        return b"".join(chunk.data for chunk in self._files() if chunk.name.endswith(".html"))

    def to_dataframe(self) -> Any:
        import pandas

        return pandas.DataFrame(self._columns())

    def save(self, folder: PathLike) -> None:
        """Writes the files of the same command, and what it takes to repeat them."""
        chunks = self._files()
        write_files(folder, self._origin.beside(chunks, folder) if self._origin else chunks)

    def _shown_rows(self) -> Sequence[Sequence[str]]:
        """In a long table, a `by` with many members shows only its first few."""
        head, *rows = self._rows()
        if len(rows) <= _LONG_TABLE:
            return [head, *rows]
        shown = [head]
        for _, group in groupby(rows, lambda row: row[0].partition("[")[0]):
            members = list(group)
            if len(members) > _MANY_MEMBERS and "[" in members[0][0]:
                note = f"({len(members) - _FIRST_MEMBERS:,} more)"
                members[_FIRST_MEMBERS:] = [[note, *[""] * (len(head) - 1)]]
            shown += members
        return shown

    def _text(self) -> str:
        rows = self._shown_rows()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip()
            for name, *cells in rows
        ]
        return "\n".join([self._verdict(), "", *lines, "", *self._remarks()]).rstrip()

    def _repr_html_(self) -> str | None:
        head, *rows = self._shown_rows()
        if len(rows) > _MOST_SHOWN_ROWS:
            rows[_MOST_SHOWN_ROWS:] = [["..."] * len(head)]

        def line(tag: str, cells: Sequence[str]) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(c)}</{tag}>" for c in cells) + "</tr>"

        body = "".join(line("td", row) for row in rows)
        text = f'<p style="white-space: pre-wrap">{html.escape(self._verdict())}</p>'
        text += f"<table><thead>{line('th', head)}</thead><tbody>{body}</tbody></table>"
        text += "".join(f"<p>{html.escape(remark)}</p>" for remark in self._remarks())
        # The table needs no server, and stands alone if that has gone.
        with suppress(Error):
            if page := self._page():
                text += (
                    '<iframe sandbox="allow-scripts allow-downloads" width="100%" height="720" '
                    f'style="border: 0" srcdoc="{html.escape(page.decode())}"></iframe>'
                )
        return text


class Summarized(Result):
    """A result with a verdict. The fields of its `summary` are attributes too."""

    _subject = ""

    def __init__(
        self, summary: Any, files: Sequence[FileChunk] = (), origin: Origin | None = None
    ) -> None:
        self.summary = summary
        self._held = list(files)
        self._origin = origin

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "summary":
            raise AttributeError(name)
        return getattr(self.summary, name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and bool(self.summary == other.summary)

    def __repr__(self) -> str:
        return self._text()

    def _files(self) -> Iterable[FileChunk]:
        return self._held or super()._files()

    def _verdict(self) -> str:
        return verdict(self._subject, self.summary)

    def _remarks(self) -> Iterable[str]:
        return (f"{c.term}, {c.name}: {c.detail}." for c in getattr(self.summary, "checks", ()))
