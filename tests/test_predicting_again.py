"""A new table is read by the training table's rules, and a new graph is not taken for the old one."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from results import QUICK, assert_same_rows, planted

import pyg_course as pc
from pyg_course import Columns, InputError
from pyg_course.analysis import recipes
from pyg_course.analysis.contest import Entry
from pyg_course.data.graphs import read_graph
from pyg_course.data.schema import Schema

PAIR = pd.DataFrame({"source": ["n0"], "target": ["n1"]})


def table(cells):
    return pd.DataFrame({"id": [f"n{k}" for k in range(len(cells))], "v": cells})


def read_again(training, new, **columns):
    """Through JSON, as a model folder does."""
    schema = read_graph(PAIR, table(training), Columns(**columns)).schema
    return read_graph(
        PAIR, table(new), schema=Schema.from_json(json.loads(json.dumps(schema.to_json())))
    ).data


@pytest.mark.parametrize(
    ("training", "new", "meaning"),
    [
        (["1.200", "2.500,5", "3.100"], ["1.200", "3.100"], [1200, 3100]),
        (["1.200", "2.500,5", "3.100"], [1.2, 3100.0], [1.2, 3100]),
        (["1,200", "2,500.5", "3,100"], ["1,200", "3"], [1200, 3]),
        (["1", "5", "9"], ["1,5", "2,25"], [1.5, 2.25]),
        (["1 kg", "2 kg", "4 kg"], ["3", "2 KG"], [3, 2]),
        (["1 day", "2 days", "4 days"], ["1 day", "3 days"], [1, 3]),
    ],
)
def test_numbers_are_read_as_in_training(training, new, meaning):
    assert read_again(training, new, target=["v"], task="regression").y.ravel().tolist() == pytest.approx(
        meaning
    )
    assert torch.allclose(read_again(training, new).x, read_again(training, meaning).x)


def test_dates_are_read_as_in_training():
    training = ["01/20/2024", "06/15/2024", "12/01/2024"]
    assert torch.equal(read_again(training, ["01/12/2024"] * 2).x, read_again(training, ["2024-01-12"] * 2).x)


@pytest.mark.parametrize(
    ("training", "cell", "message"),
    [
        (["1.200", "2.5"], "700,50", "decimal mark"),
        (["1,2", "2,5"], "700.5", "decimal mark"),
        (["1 kg", "2 kg"], "1000 g", "unit 'g'"),
        (["$1", "$2"], "€2", "unit '€'"),
        (["1%", "2%"], "5", "no unit"),
        (["812", "3,579"], "3.579", "decimal or thousands"),
        (["812", "3579"], "3.579", "decimal or thousands"),
        (["no", "yes"], "maybe", "not a number"),
        (["3", "5"], "5%", "unit '%'"),
        (["01/20/2024", "02/01/2024"], "25/03/2024", "day first"),
        (["20/01/2024", "02/01/2024"], "03/25/2024", "month first"),
    ],
)
def test_a_cell_that_contradicts_training_is_named(training, cell, message):
    with pytest.raises(InputError, match=f"row 2, column 'v': '{cell}'.*{message}"):
        read_again(training, [training[0], cell])


def test_a_doubtful_number_never_follows_its_neighbours():
    with pytest.raises(InputError, match="'1.200' can be a decimal or thousands"):
        read_again(["3", "900"], ["1.200", "700,50"])


def test_other_columns_show_the_decimal_mark(file):
    path = file("id;height;pay\nn0;1,85;1.200\nn1;1,6;3.100\nn2;1,7;900\n")
    assert read_graph(PAIR, path, Columns(["pay"], "regression")).data.y.ravel().tolist() == [1200, 3100, 900]


KILOS = np.random.default_rng(0).normal(70, 10, 20)
DAYS = pd.date_range("2020-01-01", periods=20)


@pytest.mark.parametrize(
    ("training", "new", "message"),
    [
        (KILOS, KILOS * 1000, "Check its unit"),
        (KILOS, KILOS / 1000, "Check its unit"),
        (KILOS, [None] * 20, "blank"),
        (DAYS, ["-"] * 20, "blank"),
        (["m", "f"] * 10, [""] * 20, "blank"),
        (["m", "f"] * 10, ["male", "female"] * 10, "knows only"),
    ],
)
def test_a_whole_column_unlike_training_is_refused_from_20_rows(training, new, message):
    with pytest.raises(InputError, match=f"column 'v'.*{message}.*--ignore"):
        read_again(training, new)
    assert len(read_again(training, new[:19]).x) == 19
    schema = read_graph(PAIR, table(training)).schema
    assert not read_graph(PAIR, table(new), Columns(ignore=["v"]), schema).data.x.any()


def test_later_dates_and_outliers_are_welcome():
    assert read_again(DAYS, DAYS + pd.Timedelta(days=9000)).x[:, 0].min() == 10
    assert read_again(KILOS, [*KILOS[:19] * 1000, 70]).x.max() == 10


def test_weights_keep_their_notation_and_unit():
    edges = planted(30)[0]
    schema = read_graph(edges.assign(weight=np.resize(["1.200", "2,5", "900"], len(edges)))).schema
    assert read_graph(edges.assign(weight="1.200"), schema=schema).data.edge_weight.unique().tolist() == [
        1200
    ]
    with pytest.raises(InputError, match="column 'weight'.*Convert them"):
        read_graph(edges.assign(weight=np.resize([1.2, 0.0025, 0.9], len(edges))), schema=schema)


def labelled(seed, graph_seed=None):
    group = planted(300, seed=seed)[1]
    nodes = pd.DataFrame(
        {"id": range(300), "f": group + np.random.default_rng(seed).normal(size=300), "y": group}
    )
    return planted(300, seed=seed if graph_seed is None else graph_seed)[0], nodes


@pytest.fixture(scope="module", params=["positions", "labels", "links"])
def remembering(request, tmp_path_factory):
    out = tmp_path_factory.mktemp(request.param)
    if request.param == "links":
        pc.run_links(labelled(0)[0], out=out, conv="kipf", **QUICK | {"epochs": 60})
        return request.param, out
    with pytest.MonkeyPatch.context() as patch:
        network = recipes._ON_NODES[request.param == "labels"]
        patch.setattr(recipes, "for_nodes", lambda *_: ([Entry(network)], network))
        pc.run_nodes(*labelled(0), target="y", out=out, **QUICK)
    return request.param, out


def test_another_graph_with_the_same_ids_is_refused(remembering):
    edges, nodes = labelled(1)
    with pytest.raises(InputError, match="same ids, but the edges"):
        pc.predict_from(remembering[1], edges, nodes.drop(columns="y"))


def test_a_part_of_the_graph_or_a_grown_one_is_recognised(remembering):
    edges, nodes = labelled(0)
    grown = pd.concat([edges, *(planted(400, seed=seed)[0] for seed in (1, 2, 3))])
    for other in (edges[::8], edges[(edges < 60).all(axis=1)], grown, edges.astype(float).astype(str)):
        assert len(pc.predict_from(remembering[1], other, nodes.drop(columns="y"))) >= 300


def test_stored_labels_stay_off_other_nodes(remembering):
    kind, run = remembering
    if kind == "links":
        return
    with pytest.raises(InputError, match="their features"):
        edges, nodes = labelled(1, graph_seed=0)
        pc.predict_from(run, edges, nodes.drop(columns="y"))
    if kind == "labels":  # the table's own labels then serve, as they would under other ids
        edges, nodes = labelled(1)
        nodes["y"] = nodes["y"].where(nodes["id"] >= 100)
        same, other = (pc.predict_from(run, edges + k, nodes.assign(id=nodes["id"] + k)) for k in (0, 1000))
        assert_same_rows(
            same[:100].drop(columns="id").reset_index(names="id"),
            other[:100].drop(columns="id").reset_index(names="id"),
        )
