"""Tables in memory: from what users hold to columns, and back from the server's chunks."""

import datetime
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steelyard.errors import BadInput
from steelyard.v1.table_pb2 import ColumnChunk

Floats = NDArray[np.float64]
Cells = Floats | list[str]
Columns = dict[str, NDArray[Any]]


# From here on, a double cannot tell neighbouring whole numbers apart.
_LONG_INTEGER = 2**53


def _text(cell: object) -> str:
    """The server refuses a cell with stray bytes, spelled as its own readers do, if it is read."""
    if isinstance(cell, datetime.date):
        return cell.isoformat()
    raw = cell if isinstance(cell, bytes) else str(cell).encode(errors="surrogateescape")
    return raw.decode(errors="backslashreplace")


def _is_text(cell: object) -> bool:
    """Whether a number would lose it."""
    if isinstance(cell, int | np.integer):
        return abs(int(cell)) >= _LONG_INTEGER
    return isinstance(cell, str | bytes | datetime.date)


def _values(column: Any) -> NDArray[Any]:
    """The cells as an array, in which times are ISO text and long integers are exact."""
    if hasattr(column, "jd1"):  # Astropy's Time, in its own scale.
        column = column.replicate()
        column.precision = 9
        return np.asarray(column.isot)
    values = np.asarray(column)
    if values.dtype.kind == "M":
        coarse = np.datetime_data(values.dtype)[0] in ("Y", "M", "W", "h")
        text = np.datetime_as_string(values.astype("M8[m]") if coarse else values)
        return np.where(np.isnat(values), "", text)
    # NumPy makes floats of integers among which one is missing.
    if values.dtype.kind == "f" and np.any(np.abs(values) >= float(_LONG_INTEGER)):
        if isinstance(column, list | tuple):
            return np.array(column, dtype=object)
        kind = getattr(column, "dtype", values.dtype)
        if "int" in str(getattr(getattr(kind, "categories", None), "dtype", kind)).lower():
            cells = column.to_list() if hasattr(column, "to_list") else column.tolist()
            return np.array(cells, dtype=object)
    return values


def _missing(column: Any) -> Any:
    """Which cells are masked or null, whatever value lies under them."""
    if hasattr(column, "isna"):
        return np.asarray(column.isna())
    return np.asarray(getattr(column, "mask", False))


def _cells(name: str, column: Any) -> Cells:
    values = _values(column)
    if values.ndim != 1:
        raise BadInput(f"the column '{name}' has the shape {values.shape}, not one value a row")
    if values.dtype.kind not in "biufOSUT":
        raise BadInput(
            f"the column '{name}' holds {values.dtype}: give real numbers, text or dates"
        )
    missing = _missing(column)
    if values.dtype.kind == "O":
        missing = missing | np.array([cell is None for cell in values], dtype=bool)
        if not any(map(_is_text, values)):
            try:
                values = np.where(missing, np.nan, values).astype(float)
            except TypeError:
                raise BadInput(f"the column '{name}' holds neither numbers nor text") from None
    if len(values) == 0:
        return np.empty(0)
    long = values.dtype.kind in "iu" and (_is_text(values.min()) or _is_text(values.max()))
    if values.dtype.kind in "biuf" and not long:
        numbers = np.ascontiguousarray(values, dtype="<f8")
        return np.where(missing, np.nan, numbers) if missing.any() else numbers
    gaps = np.broadcast_to(missing, values.shape)
    return ["" if gap else _text(cell) for cell, gap in zip(values.tolist(), gaps, strict=True)]


def _named_columns(data: Any, names: Sequence[str]) -> list[tuple[Any, Any]]:
    if isinstance(data, Mapping):
        return list(data.items())
    # Astropy's tables, structured arrays, and data frames.
    for own in (
        getattr(data, "colnames", None),
        getattr(getattr(data, "dtype", None), "names", None),
        getattr(data, "columns", None),
    ):
        if own is not None:
            return [(name, data[name]) for name in own]
    array = np.ma.asarray(data)
    if array.ndim not in (1, 2) or len(names) != (array.shape[1] if array.ndim == 2 else 1):
        raise BadInput(
            f"an array of shape {array.shape} needs a name for each column. Give "
            '{"file": array, "names": [...]}, {"matrix": array}, a dict of columns or a DataFrame'
        )
    return list(zip(names, array.reshape(len(array), len(names)).T, strict=True))


def to_columns(data: Any, names: Sequence[str] = ()) -> dict[str, Cells]:
    """`names` serves an array that has none. Contiguous float64 columns are not copied."""
    named = _named_columns(data, names)
    columns = {str(name): _cells(name, column) for name, column in named}
    if len(columns) != len(named):
        raise BadInput("two columns have the same name")
    return columns


def matrix_column(data: Any, packed: bool) -> dict[str, Cells]:
    matrix = np.ma.asarray(data)
    if packed and matrix.ndim != 1:
        raise BadInput(f"a packed matrix has one dimension, not the shape {matrix.shape}")
    if not packed and (matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]):
        raise BadInput(f"a matrix must be square, not of shape {matrix.shape}")
    return {"matrix": _cells("matrix", matrix.ravel())}


def from_chunks(chunks: Iterable[ColumnChunk]) -> Columns:
    pieces: dict[str, list[NDArray[Any]]] = {}
    for chunk in chunks:
        if chunk.texts:
            piece = np.array(list(chunk.texts))
        else:
            piece = (
                np.frombuffer(chunk.float64, "<f8") if chunk.float64 else np.array(chunk.numbers)
            )
        pieces.setdefault(chunk.name, []).append(piece)
    return {name: np.concatenate(column) for name, column in pieces.items()}
