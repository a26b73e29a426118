import pickle
from collections import Counter

import pytest
import torch
from equations import LAYERS, build
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare
from torch_geometric.data import Data
from torch_geometric.loader import ClusterLoader, LinkNeighborLoader, NeighborLoader
from torch_geometric.utils import k_hop_subgraph, trim_to_layer

import pyg_course as pc
from pyg_course import Adjacency, InputError, cluster_loader, neighbor_loader
from pyg_course.models import Inputs


def random_graph(nodes=30, edges=90, weighted=True, seed=0):
    """Directed, with loops, repeats and an isolated last node."""
    random = torch.Generator().manual_seed(seed)
    return Data(
        x=torch.randn(nodes, 5, generator=random).double(),
        edge_index=torch.randint(nodes - 1, (2, edges), generator=random),
        edge_weight=torch.rand(edges, generator=random).double() + 0.1 if weighted else None,
        edge_attr=torch.arange(edges)[:, None],
        names=[f"node {k}" for k in range(nodes)],
    )


def star(leaves):
    return Data(
        edge_index=torch.stack([torch.arange(1, leaves + 1), torch.zeros(leaves).long()]),
        num_nodes=leaves + 1,
    )


@given(st.integers(0, 1000), st.lists(st.integers(-1, 4), min_size=1, max_size=3))
def test_a_batch_is_a_true_subgraph_with_the_asked_fan_out(seed, fan_out):
    data = random_graph(seed=seed)
    loader, degree = (
        neighbor_loader(data, fan_out, batch_size=7, shuffle=True),
        data.edge_index[1].bincount(minlength=30),
    )
    assert type(loader) is NeighborLoader
    seeds = []
    for batch in loader:
        seeds += batch.n_id[: batch.batch_size].tolist()
        assert len(batch.n_id.unique()) == batch.num_nodes and len(batch.e_id.unique()) == batch.num_edges
        assert torch.equal(batch.n_id[batch.edge_index], data.edge_index[:, batch.e_id])
        assert torch.equal(batch.edge_attr[:, 0], batch.e_id) and torch.equal(batch.x, data.x[batch.n_id])
        assert torch.equal(batch.edge_weight, data.edge_weight[batch.e_id])
        caps = torch.tensor([99 if n < 0 else n for n in [*fan_out, 0]]).repeat_interleave(
            torch.tensor(batch.num_sampled_nodes)
        )
        assert torch.equal(
            batch.edge_index[1].bincount(minlength=batch.num_nodes), degree[batch.n_id].minimum(caps)
        )
    assert sorted(seeds) == list(range(30))


def test_full_fan_out_is_the_k_hop_field():
    data = random_graph(edges=50)
    batch = neighbor_loader(data, [-1, -1])([3, 4])
    assert sorted(batch.n_id.tolist()) == k_hop_subgraph([3, 4], 2, data.edge_index, num_nodes=30)[0].tolist()


def test_every_subset_of_neighbours_is_equally_likely_and_seeds_repeat():
    loader = neighbor_loader(star(6), [3])
    counts = Counter(frozenset(loader([0]).n_id.tolist()) for _ in range(2000))
    assert len(counts) == 20 and chisquare(list(counts.values())).pvalue > 0.01
    loader = neighbor_loader(star(500), [5])
    draws = [(torch.manual_seed(seed), loader([0]).n_id.tolist())[1] for seed in (1, 1, 2)]
    assert draws[0] == draws[1] != draws[2]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", LAYERS)
def test_seeds_get_the_whole_graphs_output(name, weighted):
    first = build(name)
    data = random_graph(weighted=weighted and first.takes_weights)
    second = build(name, first(data.x, data.edge_index).size(1), 5)

    def network(x, *graph):
        return second(first(x, *graph).tanh(), *graph)

    expected = network(data.x, data.edge_index, data.edge_weight)
    for batch in neighbor_loader(data, [-1, -1], batch_size=8):
        batch = pickle.loads(pickle.dumps(batch)).clone().to("cpu")
        for graph in [(batch.edge_index, batch.edge_weight), (Adjacency.from_data(batch),)]:
            torch.testing.assert_close(
                network(batch.x, *graph)[: batch.batch_size], expected[batch.n_id[: batch.batch_size]]
            )


@pytest.mark.parametrize("name", LAYERS)
def test_repeated_seeds_each_get_the_whole_graphs_output(name):
    data, conv, seeds = random_graph(6, 30, weighted=False), build(name), [3, 1, 3, 3]
    data.edge_index = torch.cat([data.edge_index, torch.arange(6).repeat(2, 1)], dim=1)
    del data.edge_attr
    batch = next(iter(neighbor_loader(data, [-1], input_nodes=seeds)))
    torch.testing.assert_close(conv(batch.x, batch.edge_index)[:4], conv(data.x, data.edge_index)[seeds])


@pytest.mark.parametrize("form", [torch.Tensor.numpy, torch.Tensor.tolist])
def test_a_mask_in_any_form_and_pygs_defaults(form):
    defaults = {"subgraph_type": "directional", "replace": False, "disjoint": False, "time_attr": None}
    loader = neighbor_loader(random_graph(), [0], input_nodes=form(torch.arange(30) > 27), **defaults)
    assert next(iter(loader)).n_id.tolist() == [28, 29]


@pytest.mark.parametrize(
    "make", [lambda data: neighbor_loader(data, [-1, -1], 50), lambda data: cluster_loader(data, 3)]
)
def test_a_users_own_ids_are_kept_and_change_nothing(communities, make):
    named = communities.clone().update(
        {"n_id": 1000 - torch.arange(120), "e_id": -torch.arange(communities.num_edges)}
    )
    for batch, plain in zip(make(named), make(communities), strict=True):
        assert torch.equal(batch.n_id, 1000 - plain.n_id) and torch.equal(batch.e_id, -plain.e_id)
    losses = [
        (torch.manual_seed(0), pc.fit(pc.NodeModel(8, 3, epochs=2), data, make(data)).loss)[1]
        for data in (named, communities)
    ]
    assert losses[0] == pytest.approx(losses[1])


def test_degrees_survive_workers_and_trimming(device):
    data, conv = random_graph(), build("kipf-before").to(device)
    whole = data.clone().to(device)
    expected = conv(conv(whole.x, whole.edge_index, whole.edge_weight), whole.edge_index, whole.edge_weight)
    for batch in neighbor_loader(data, [-1, -1], batch_size=8, num_workers=2):
        batch = batch.to(device)
        x, edges, weight = batch.x, batch.edge_index, batch.edge_weight
        for layer in range(2):
            x, edges, weight = trim_to_layer(
                layer, batch.num_sampled_nodes, batch.num_sampled_edges, x, edges, weight
            )
            x = conv(x, edges, weight)
        torch.testing.assert_close(x[: batch.batch_size], expected[batch.n_id[: batch.batch_size]])


def test_workers_draw_differently():
    loader = neighbor_loader(star(500), [5], 1, torch.zeros(4).long(), num_workers=2)
    assert len({frozenset(batch.n_id.tolist()) for _ in range(2) for batch in loader}) == 8


def test_kipf_refuses_weights_whose_degrees_it_cannot_know():
    batch = neighbor_loader(random_graph(), [-1])([0, 1])
    with pytest.raises(ValueError, match="whole graph's degrees"):
        build("kipf-before")(batch.x, batch.edge_index, 2 * batch.edge_weight)


@pytest.mark.parametrize("name", ["sum", "mean", "kipf-before", "kipf-after", "self-weight-sum"])
def test_a_capped_fan_out_is_unbiased(name):
    data, conv = random_graph(nodes=8, edges=50), build(name)
    loader = neighbor_loader(data, [2])
    batches = (loader(list(range(8))) for _ in range(400))
    draws = torch.stack([conv(batch.x, batch.edge_index, batch.edge_weight)[:8] for batch in batches])
    error = (draws.mean(0) - conv(data.x, data.edge_index, data.edge_weight)).abs()
    assert (error <= 4.5 * draws.std(0) / 20 + 1e-9).all()


@pytest.mark.parametrize(
    "conv", ["sum", "diagonal", "self-weight", "residual", "mean", "kipf", "max", "attention", "none"]
)
def test_trimmed_batches_and_blockwise_inference_equal_the_full_pass(conv):
    data = random_graph(weighted=conv not in ("max", "attention"))
    model = (
        pc.NodeModel(5, 3, conv=conv, hidden=4, hops=2, skip=True, mlp=True, stem=True, norm="batch")
        .double()
        .eval()
    )
    expected = model(data.x, data.edge_index, data.edge_weight)
    batch = neighbor_loader(data, [-1] * model.encoder.depth)([5, 29, 2])
    torch.testing.assert_close(
        model.head(model.encoder.encode(Inputs.from_data(batch))), expected[[5, 29, 2]]
    )
    for size in (None, 4):
        torch.testing.assert_close(pc.predict(model, data, batch_size=size), expected.softmax(1))


@given(st.integers(0, 1000), st.integers(1, 30), st.integers(1, 4), st.sampled_from([0, 5, 90]))
def test_cluster_batches_are_induced_subgraphs_that_cover_each_node_once(seed, parts, batch_size, edges):
    data = random_graph(edges=edges, seed=seed)
    loader, seen = cluster_loader(data, parts, batch_size, shuffle=True), []
    assert isinstance(loader, ClusterLoader)
    for batch in loader:
        seen += batch.n_id.tolist()
        assert (
            sorted(batch.e_id.tolist())
            == torch.isin(data.edge_index, batch.n_id).all(0).nonzero()[:, 0].tolist()
        )
        assert torch.equal(batch.n_id[batch.edge_index], data.edge_index[:, batch.e_id])
        assert torch.equal(batch.x, data.x[batch.n_id]) and torch.equal(
            batch.edge_weight, data.edge_weight[batch.e_id]
        )
    assert sorted(seen) == list(range(30))


def test_the_partition_finds_communities_and_inner_nodes_are_exact(communities):
    conv = pc.KipfConv(8, 2)
    expected, degree = conv(communities.x, communities.edge_index), communities.edge_index[1].bincount()
    for batch in cluster_loader(communities, 3, num_workers=1):
        assert batch.y.bincount().max() >= 38
        inner = batch.edge_index[1].bincount(minlength=batch.num_nodes) == degree[batch.n_id]
        assert inner.any()
        torch.testing.assert_close(conv(batch.x, batch.edge_index)[inner], expected[batch.n_id][inner])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data: neighbor_loader(data, []), "fan-out"),
        (lambda data: neighbor_loader(data, [-2]), "fan-out"),
        (lambda data: neighbor_loader(data, 5), "fan-out"),
        (lambda data: neighbor_loader(data, [2.5]), "fan-out"),
        (lambda data: neighbor_loader(data, [2], replace=True), "replace"),
        (lambda data: list(neighbor_loader(data, [2], input_nodes=torch.tensor([120]))), "between 0 and 119"),
        (lambda data: cluster_loader(data, 121), "120 nodes"),
        (lambda data: pc.fit(pc.NodeModel(8, 3), data, neighbor_loader(data, [5])), "1 hop.* 2 deep"),
    ],
)
def test_bad_arguments_are_refused(communities, call, message):
    with pytest.raises(InputError, match=message):
        call(communities)


@given(st.integers(0, 1000), st.sampled_from([0.5, 1, 2]))
def test_a_link_batch_holds_its_pairs_its_negatives_and_their_field(seed, ratio):
    data = random_graph(edges=40, seed=seed)
    loader = pc.link_neighbor_loader(data, [-1, -1], 10, shuffle=True, neg_sampling_ratio=ratio)
    assert type(loader) is LinkNeighborLoader
    seen = []
    for batch in loader:
        pairs = batch.n_id[batch.edge_label_index]
        assert batch.edge_label.tolist() == [1] * 10 + [0] * int(10 * ratio)
        assert torch.equal(pairs[:, :10], data.edge_index[:, batch.input_id])
        assert torch.equal(batch.n_id[batch.edge_index], data.edge_index[:, batch.e_id])
        field = k_hop_subgraph(pairs.flatten(), 2, data.edge_index, num_nodes=30)[0]
        assert sorted(batch.n_id.tolist()) == field.tolist()
        seen += batch.input_id.tolist()
    assert sorted(seen) == list(range(40))


@pytest.mark.parametrize("workers", [0, 1])
def test_given_pairs_keep_their_labels_and_get_the_whole_graphs_output(workers):
    data, layer = random_graph(), pc.KipfConv(5, 4).double()
    pairs, labels = torch.tensor([[0, 29, 3, 3, 7], [5, 2, 3, 8, 0]]), torch.tensor([4.0, 0, 2, 1, 3])
    expected = layer(data.x, data.edge_index, data.edge_weight)
    loader = pc.link_neighbor_loader(data, [-1], 3, pairs.int().numpy(), labels, num_workers=workers)
    for batch, asked, wanted in zip(loader, pairs.split(3, dim=1), labels.split(3), strict=True):
        out = layer(batch.x, batch.edge_index, batch.edge_weight)
        torch.testing.assert_close(out[batch.edge_label_index], expected[asked])
        assert torch.equal(batch.edge_label, wanted)


def test_triplets_have_a_true_end_and_the_asked_negatives():
    data = random_graph()
    batch = next(iter(pc.link_neighbor_loader(data, [2], 8, neg_sampling={"mode": "triplet", "amount": 3})))
    assert torch.equal(
        batch.n_id[torch.stack([batch.src_index, batch.dst_pos_index])], data.edge_index[:, :8]
    )
    assert batch.dst_neg_index.shape == (8, 3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"edge_label_index": torch.zeros(5, 2).long()}, "shape"),
        ({"edge_label_index": torch.zeros(2, 5)}, "node numbers"),
        ({"edge_label_index": torch.tensor([[0], [30]])}, "between 0 and 29"),
        ({"edge_label_index": torch.tensor([[-1], [3]])}, "between 0 and 29"),
        ({"edge_label": torch.ones(3)}, "each of the 90 pairs"),
        ({"edge_label_time": torch.arange(90)}, "edge_label_time"),
        ({"disjoint": True}, "disjoint"),
    ],
)
def test_the_link_loader_refuses_what_it_would_get_wrong(options, message):
    with pytest.raises(InputError, match=message):
        pc.link_neighbor_loader(random_graph(), [2], **options)


def test_fit_does_not_take_link_batches_for_parts_of_a_partition():
    data = random_graph()
    with pytest.raises(InputError, match="draws its own pairs"):
        pc.fit(pc.EmbeddingModel(5), data, pc.link_neighbor_loader(data, [2, 2]))


def test_large_features_are_copied_rightly_and_arrive_as_plain_tensors(communities, monkeypatch):
    monkeypatch.setattr("pyg_course.sampling.gathering._LARGE_BYTES", 0)
    loader = pc.link_neighbor_loader(communities, [3], 8)
    batch = next(iter(loader))
    assert type(loader.data.x) is not torch.Tensor and type(batch.x) is type(communities.x) is torch.Tensor
    assert torch.equal(batch.x, communities.x[batch.n_id])
