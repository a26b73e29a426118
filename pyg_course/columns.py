"""How a user's tables are to be read. Imports nothing heavy, because `--help` shows it."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Columns:
    """Which column is what. A column left unnamed is found by its usual names.

    Args:
        target: Column to predict; repeat it for several. A blank cell means "predict this one".
        task: Overrides the inferred kind of target.
        id: Column of ids.
        split_column: Column that says train, validation or test.
        time_column: Dates or numbers beside the labels; the latest rows are held out.
        from_column: Column of the edges' first ends.
        to_column: Column of the edges' second ends.
        weight_column: Column of edge weights.
        smiles_column: Column of SMILES strings.
        ignore: Column to leave out of the features; repeat it for several.
        header: Whether the edge list starts with column names; inferred if not given.
        directed: Edges go one way only.
        two_sided: The two edge columns name different kinds of node, such as users and items; inferred if not given.
    """

    target: list[str] = field(default_factory=list)
    task: Literal["classification", "regression"] | None = None
    id: str | None = None
    split_column: str | None = None
    time_column: str | None = field(default=None, kw_only=True)
    from_column: str | None = None
    to_column: str | None = None
    weight_column: str | None = None
    smiles_column: str | None = None
    ignore: list[str] = field(default_factory=list)
    header: bool | None = None
    directed: bool = False
    two_sided: bool | None = None
