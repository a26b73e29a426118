"""The `cluster` command: how many groups, and what features may do to them."""

import numpy as np
import pandas as pd
import pytest
from results import QUICK, planted

import pyg_course as pc


def clustered(out, edges, group, columns=None, **options):
    nodes = pd.DataFrame({"id": range(len(group)), "y": group, **(columns or {})})
    return pc.run_clustering(edges, nodes, target="y", out=out, plots=False, **options)


@pytest.mark.parametrize(("nodes", "groups", "inside"), [(600, 2, 0.9), (900, 60, 0.75)])
def test_the_count_is_found_whether_low_or_beyond_modularitys_reach(tmp_path, nodes, groups, inside):
    found = clustered(tmp_path, *planted(nodes, groups, inside)).metrics
    assert found["test"]["clusters"] == pytest.approx(groups, rel=0.1) and found["test"]["nmi"] > 0.95
    assert found["test"]["nmi"] >= found["baselines"]["Leiden"]["test"]["nmi"]


@pytest.mark.parametrize("options", [{}, {"clusters": 4, "epochs": 40}])
def test_irrelevant_columns_change_nothing(tmp_path, options):
    random, (edges, group) = np.random.default_rng(1), planted(400, inside=0.75)
    noise = {"city": [f"c{k}" for k in random.integers(35, size=400)], "age": random.normal(size=400)}
    plain, noisy = (
        clustered(tmp_path / str(k), edges, group, c, **options) for k, c in enumerate([None, noise])
    )
    assert noisy.metrics["test"]["nmi"] == pytest.approx(plain.metrics["test"]["nmi"], abs=0.03)
    assert plain.metrics["test"]["nmi"] > 0.9


def test_columns_that_follow_the_edges_help_a_weak_graph(tmp_path):
    random, (edges, group) = np.random.default_rng(1), planted(600, inside=0.42)
    hints = {f"f{k}": 2.5 * (group == k % 4) + random.normal(size=600) for k in range(8)}
    plain, helped = (clustered(tmp_path / str(k), edges, group, c) for k, c in enumerate([None, hints]))
    assert helped.metrics["test"]["nmi"] > plain.metrics["test"]["nmi"] + 0.1


def test_new_nodes_join_their_neighbours_and_lone_ones_share_a_group(tmp_path):
    edges = planted()[0]
    before = pc.run_clustering(edges, out=tmp_path, **QUICK).predictions.set_index("id")["prediction"]
    more = pd.DataFrame({"source": [500, 501, 600], "target": [7, 500, 601]})
    after = pc.predict_from(tmp_path, pd.concat([edges, more])).set_index("id")["prediction"]
    assert after[before.index].equals(before) and after[500] == after[501] == before[7]
    assert after[600] == after[601] == before.max() + 1
    with pytest.raises(pc.InputError, match="same ids, but the edges"):
        pc.predict_from(tmp_path, planted(seed=1)[0])


def test_uneven_weights_count_if_they_show_groups_and_not_if_they_hide_them(tmp_path):
    edges, group = planted(300)
    noise = np.random.default_rng(0).lognormal(sigma=2, size=len(edges))
    hidden = clustered(tmp_path / "a", edges.assign(weight=noise), group)
    assert hidden.metrics["test"]["nmi"] > 0.9 > hidden.metrics["baselines"]["Leiden"]["test"]["nmi"]
    assert "may have none" not in hidden.report
    edges = planted(300, inside=0.1)[0]
    telling = noise**0.25 * np.where(group[edges["source"]] == group[edges["target"]], 50, 1)
    shown = clustered(tmp_path / "b", edges.assign(weight=telling), group)
    assert (
        shown.metrics["modularity"]["chosen"] > shown.metrics["test"]["modularity"]
        and "power" not in shown.report
    )
