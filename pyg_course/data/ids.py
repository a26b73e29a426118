"""When two ids name one node, and when an id names none."""

import re
import unicodedata
from decimal import Decimal

import numpy as np
import pandas as pd

from pyg_course.data.writing import FORMULA

# What programs write for a missing value. The words are ids only where the node table lists them.
NULL_SIGNS = (
    "",
    "\\N",
    "<NA>",
    "#N/A",
    "#REF!",
    "#VALUE!",
    "#NAME?",
    "(null)",
    "[NULL]",
    "<null>",
    "(blank)",
)
NULL_WORDS = ("NULL", "null", "NaN", "nan", "None", "N/A", "n/a", "NaT", "undefined")
_NULL_AMONG_NUMBERS = ("NA", "na", "none", "?", "-", ".", "unknown", "Unknown", "missing")

_INVISIBLE = re.compile("[\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]")
_ODD_TEXT = re.compile("[\t\r\u00a0\u2000-\u200f\u202a-\u202f\u2060\u3000\ufeff]")
_WHOLE = r"(0|[1-9]\d*)"
_RESPELT_NUMBER = re.compile(rf"-?({_WHOLE}[.,]0+|[1-9]\d{{0,2}}(,\d{{3}})+|\d(\.\d+)?[eE]\+\d\d)")
_FRACTION = re.compile(r"-?\d+[.,]\d+")
_ROUNDED = re.compile(r"-?\d[.,](\d{1,9}E\+(1[1-9]|[2-9]\d)|\d+e\+(1[6-9]|[2-9]\d))")


def id_keys(ids: np.ndarray) -> np.ndarray:
    """The same for ids that a program has only respelt; `ids` itself if there are none.

    Such are accents in either Unicode form, invisible characters, the apostrophe that guards a formula,
    and whole numbers saved as floats. Among true fractions, such as the codes 250.0 and 250.1, each
    digit counts.
    """
    joined, keys = "\n" + "\n".join(ids), ids
    is_plain = joined.isascii() or (unicodedata.is_normalized("NFC", joined) and not _ODD_TEXT.search(joined))
    if not is_plain or any(sign in joined for sign in ("\n'", "  ", "\t")):
        keys = np.array(list(map(_text_key, ids)), dtype=object)
    if "." not in joined and "," not in joined and "+" not in joined:
        return keys
    respelt = {}
    for i, key in enumerate(keys):
        if _RESPELT_NUMBER.fullmatch(key):
            respelt[i] = str(int(Decimal(re.sub(r",(?=\d{3}\b)", "", key).replace(",", "."))))
        elif _FRACTION.fullmatch(key):
            return keys
    if respelt:
        keys = keys.copy()
        keys[list(respelt)] = list(respelt.values())
    return keys


def find_ids(known: np.ndarray, wanted: np.ndarray, exact: bool = False) -> np.ndarray:
    """The position of each wanted id among the known ones, or -1. The very spelling counts first."""
    rows = first_rows(known, wanted)
    if not exact and (rows < 0).any():
        keys = id_keys(np.concatenate([known, wanted]))
        rows = np.where(rows < 0, first_rows(keys[: len(known)], keys[len(known) :]), rows)
    return rows


def first_rows(values: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    index = pd.Index(values, dtype=object)
    if index.is_unique:
        return index.get_indexer(wanted)
    firsts = np.flatnonzero(~index.duplicated())
    return np.append(firsts, -1)[index[firsts].get_indexer(wanted)]


def merge_spellings(listed: np.ndarray, others: np.ndarray, exact: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each node's id, and the node of each spelling: first the `listed` ones, then the `others`.

    A listed node keeps its spelling, so that results join the table. Another takes its plainest.
    """
    spellings = np.concatenate([listed, others])
    keys = spellings if exact else id_keys(spellings)
    if keys is spellings and not len(listed):
        return others, np.arange(len(others))
    nodes, _ = pd.factorize(keys)
    ids, plain = (
        spellings[np.unique(nodes, return_index=True)[1]],
        (keys == spellings) & (nodes >= len(listed)),
    )
    ids[nodes[plain]] = spellings[plain]
    return ids, nodes


def first_unusable(ids: np.ndarray, listed: int) -> tuple[int, str] | None:
    """An id that stands for a gap or has lost digits, and why. The first `listed` are the node table's."""
    joined, index = "\n".join(ids), pd.Index(ids, dtype=object)
    for i in np.flatnonzero(index.isin(NULL_SIGNS + NULL_WORDS + _NULL_AMONG_NUMBERS)).tolist():
        if ids[i] in NULL_SIGNS:
            return i, "stands for a missing id. Fill the cell or delete the row."
        if i >= listed and (ids[i] in NULL_WORDS or _are_numbers(ids[~index.isin(_NULL_AMONG_NUMBERS)])):
            return (
                i,
                "stands for a missing id. Delete the row or, if it is a node, list it in the node table.",
            )
    if "+" in joined and (rounded := [i for i, name in enumerate(ids) if _ROUNDED.fullmatch(name)]):
        return rounded[0], "is a long id that was rounded, so nodes may be merged. Export the ids as text."
    return None


def _are_numbers(ids: np.ndarray) -> bool:
    return all(map(re.compile(rf"-?{_WHOLE}(\.0)?").fullmatch, ids))


def _text_key(name: str) -> str:
    key = " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", name)).split())
    return key[1:] if key.startswith("'") and FORMULA.match(key[1:]) else key
