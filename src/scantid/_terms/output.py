"""The noise-free output of a design at known parameters."""

from collections.abc import Callable
from typing import Any

import numpy as np

from scantid._arrays import Array, Floats, Integers
from scantid._engine import VECTOR, Record, Rows, Team, one_run
from scantid._kernels.tiles import Columns
from scantid._terms.chart import LINK, Tangent
from scantid._terms.design import Design

PIECE = 1 << 15  # rows whose values stay in the cache


def evaluate(
    design: Design,
    parameters: Floats,
    team: Team,
    use: Callable[[slice, Floats], None],
    *,
    rail: int = 0,
    multiple: int = VECTOR,
    out: Floats | None = None,
) -> None:
    """Hand one rail's values to `use`, up to a `PIECE` at a time and in any order.

    Pieces start at a `multiple` of rows. Samples outside the record are taken as zero, and a row
    that is not finite gives NaN.
    """
    centres, chart, wiring = np.zeros(design.inputs), design.chart, design.wiring
    point = np.append(parameters, np.zeros(LINK))[None]
    tangent = Tangent(chart, point, centres, slopes=False) if chart else None

    def on_block(rails: list[Columns], block: Integers) -> None:
        (first, stop), maker = block[0].tolist(), tangent.maker() if tangent else None
        for start in range(first, stop, PIECE):
            rows = slice(start, min(start + PIECE, stop))
            values = np.empty(rows.stop - start) if out is None else out[rows]
            if tangent is None:
                rails[rail].multiply(start, parameters, values)
            else:
                values[:] = np.nan
                for _, ((low, high),), key in tangent.visit(one_run(start, rows.stop), 1, maker):
                    (local,), own = (
                        tangent.frame((key[0], rail)).points,
                        values[low - start : high - start],
                    )
                    rails[rail].multiply(low, local[:-LINK], own, maker)
                    own += local[-LINK]
            use(rows, values)

    memory = tangent.memory if tangent else 0
    context = design.reach + memory, design.lead
    record = Record(
        design.signals, lambda pieces, at: wiring.columns(pieces, at, centres), *context
    )
    rows = Rows(record, team)
    blocks = rows.blocks(3 + design.size / 20, least=1 + memory, multiple=multiple)
    rows.run(on_block, blocks, here=True)


def design_for(regressors: Any, theta: Any) -> tuple[Design, Floats]:
    """The design that gives outputs at a user's theta, and its parameters."""
    design = Design(regressors, as_complex=np.iscomplexobj(theta), at_rest=True)
    return design, design.parameters(theta)


def output_of(regressors: Any, theta: Any) -> Array:
    """The value of every row."""
    design, parameters = design_for(regressors, theta)
    rails = np.empty((design.rails, len(design)))
    with Team() as team:
        for rail, values in enumerate(rails):
            evaluate(design, parameters, team, lambda *_: None, rail=rail, out=values)
    return joined(list(rails))


def joined(rails: list[Array]) -> Array:
    """I + jQ, or the one real rail."""
    return rails[0] + 1j * rails[1] if rails[1:] else rails[0]
