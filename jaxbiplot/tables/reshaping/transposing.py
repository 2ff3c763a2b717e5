"""`transpose`: units become variables, and variables units."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pyarrow as pa

from jaxbiplot.tables.arrays import ArrayStore
from jaxbiplot.tables.arrow import ArrowStore
from jaxbiplot.tables.codes import Codes, code_matrix, mask
from jaxbiplot.tables.naming import unit_names
from jaxbiplot.tables.reading import read
from jaxbiplot.tables.reshaping.reshaped import check_width, codes_note, piece_rows, reshaped
from jaxbiplot.tables.store import Store
from jaxbiplot.tables.stored import Sheet
from jaxbiplot.tables.table import Table
from jaxbiplot.wording import counted, listed

_LABEL = "variable"


def transpose(data: Any) -> Table:
    """A row for each variable, named in the label `variable`, and a variable for each row, named from its labels.

    Missing-value codes are masked first. A plain array without any is not copied.
    """
    table = read(data)
    table.check_files()
    if not table.variables:
        raise ValueError(f"There are no variables in {table.name} to transpose. Name them in read(variables=).")
    check_width(table.n_rows, "Keep fewer rows with read(where=), or fit the table as it is.")
    names, renamed = _distinct(unit_names(table))
    codes = table.codes(table.variables)
    notes = [*codes_note(codes), f"Transposed: {counted(table.n_rows, 'row')} became the variables."]
    if renamed:
        notes.append(f"The labels don't tell the rows apart, so some names end in a row number: {listed(renamed, 3)}.")
    labels = ArrowStore(pa.table({_LABEL: list(map(str, table.variables))}))
    return reshaped(table, labels, _turned(table, codes, names), "transposed", notes)


def _distinct(names: list[str]) -> tuple[tuple[Hashable, ...], list[str]]:
    """The names, with the row's number after each that is taken; and those that were changed."""
    kept, renamed = {_LABEL: None}, []
    for row, name in enumerate(names):
        if name in kept:
            while name in kept:
                name = f"{name} #{row}"
            renamed.append(name)
        kept[name] = None
    return tuple(kept)[1:], renamed


def _turned(table: Table, codes: Codes, names: tuple[Hashable, ...]) -> Store:
    numbers, height, width = table.numbers, table.n_rows, len(table.variables)
    if isinstance(numbers, ArrayStore) and isinstance(numbers.array, np.ndarray):  # noqa: SIM102
        if numbers.columns is None and not codes:
            return ArrayStore(numbers.array.T, None, names)
    # The longer side lies together in the sheet, so that a pass over it takes few reads.
    tall, matrix, start = height > width, code_matrix(table.variables, codes), 0
    sheet = Sheet((width, height) if tall else (height, width), table.dtype)
    for piece in numbers.pieces(4 * piece_rows(width)):
        values = mask(piece.to_numpy(table.dtype), matrix)
        sheet.write(*((0, start, values.T) if tall else (start, 0, values)))
        start += piece.n_rows
    return sheet.store(names, transposed=not tall)
