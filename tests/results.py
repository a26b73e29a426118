"""Making inputs for whole runs, and comparing what they write."""

import numpy as np
import pandas as pd

QUICK = {"plots": False, "epochs": 10, "device": "cpu"}


def planted(nodes=200, groups=4, inside=0.85, seed=0):
    """Five edges a node, mostly within its group; and the groups."""
    random = np.random.default_rng(seed)
    group, source = random.integers(groups, size=nodes), random.integers(nodes, size=5 * nodes)
    near = [random.choice(np.flatnonzero(group == group[node])) for node in source]
    target = np.where(random.random(len(source)) < inside, near, random.integers(nodes, size=len(source)))
    return pd.DataFrame({"source": source, "target": target}), group


def read(path):
    return pd.read_csv(path, dtype={"id": str, "source": str, "target": str}, keep_default_na=False)


def assert_same_rows(first, second):
    keys = [name for name in ("id", "source", "target") if name in first]
    first, second = (table.sort_values(keys, ignore_index=True) for table in (first, second))
    pd.testing.assert_frame_equal(first, second, atol=2e-4, rtol=1e-3)
