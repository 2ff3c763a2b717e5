"""Pieces with the same columns, one below the other."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from jaxbiplot.tables.arrays import ArrayStore
from jaxbiplot.tables.arrow import ArrowStore
from jaxbiplot.tables.derived import DerivedPiece
from jaxbiplot.tables.frames import FrameStore
from jaxbiplot.tables.joined import JoinedPiece
from jaxbiplot.tables.store import Piece, float_type


def stack(pieces: Sequence[Any]) -> Piece:
    first = pieces[0]
    if len(pieces) == 1:
        return first
    if isinstance(first, ArrowStore) and all(piece.table.schema == first.table.schema for piece in pieces):
        return ArrowStore(pa.concat_tables([piece.table for piece in pieces]), first)
    if isinstance(first, JoinedPiece):
        sides = zip(*(piece.stores for piece in pieces), strict=True)
        return JoinedPiece(list(map(stack, sides)), first.names, first.types)
    if isinstance(first, DerivedPiece):
        return first.of(stack([piece.raw for piece in pieces]))
    if isinstance(first, ArrayStore):
        arrays = [piece.to_numpy(float_type(first.array.dtype)) for piece in pieces]
        return ArrayStore(np.concatenate(arrays), None, first.names, first.types)
    frame = pd.concat([piece.to_pandas() for piece in pieces], ignore_index=True)
    return FrameStore(frame, None, first.names, first.types)
