"""Which classes are taken for which."""

from collections.abc import Sequence

import numpy as np

from pyg_course.runs.reporting.findings import Block, Cell, share

_MAX_IN_MATRIX, _MAX_LISTED = 20, 50
_RATES = (
    "Recall is the share of a class that is found, and precision the share of its predictions that are right."
)


def confusion_block(table: np.ndarray, classes: Sequence[str]) -> Block:
    """`table` counts the rows by true class, then by predicted class."""
    true, said = table.sum(1), table.sum(0)
    used = np.flatnonzero(true + said).tolist()
    rates = {k: [share(table[k, k] / total[k]) if total[k] else "–" for total in (true, said)] for k in used}
    if len(used) > _MAX_IN_MATRIX:
        wrong, commonest = (
            table - np.diag(table.diagonal()),
            sorted(used, key=lambda k: -true[k])[:_MAX_LISTED],
        )
        rows = [
            [classes[k], f"{true[k]:,}", *rates[k], classes[wrong[k].argmax()] if wrong[k].any() else ""]
            for k in commonest
        ]
        header = ["Class", "Rows", "Recall", "Precision", "Most taken for"]
        return Block("Confusion between classes", f"The {len(rows)} commonest. {_RATES}", header, rows)

    heads = titles = [classes[k] for k in used]
    if len(used) > 4 and sum(map(len, titles)) > 60:  # too wide to stand above the columns
        heads = [f"{n}." for n in range(1, len(used) + 1)]
        titles = [f"{head} {title}" for head, title in zip(heads, titles, strict=True)]

    def cells(k: int) -> list[Cell]:
        return [Cell(f"{n:,}" if n or len(used) < 5 else "", n / max(true[k], 1)) for n in table[k, used]]

    text = f"Each row is a true class, and each column a predicted one. {_RATES}"
    matrix = [[title, *cells(k), *rates[k]] for title, k in zip(titles, used, strict=True)]
    return Block("Confusion matrix", text, ["True class", *heads, "Recall", "Precision"], matrix)
