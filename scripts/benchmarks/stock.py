"""The whole runs in stock PyG."""

import time
from functools import partial
from itertools import cycle
from typing import Any

import torch
from torch.nn import functional
from torch_geometric.data import Data
from torch_geometric.datasets import Planetoid
from torch_geometric.loader import LinkNeighborLoader, NeighborLoader
from torch_geometric.nn import GCNConv, GraphSAGE
from torch_geometric.sampler import NodeSamplerInput
from torch_geometric.transforms import NormalizeFeatures
from torch_geometric.typing import WITH_PYG_LIB

from benchmarks.measure import milliseconds

FAN_OUT, BATCH = [15, 10, 5], 1024
LINK_CASES = [(FAN_OUT, BATCH), ([10, 10], 256), ([5], 32)]


def cora(root: str, device: str) -> float:
    """The run of cora_small.yaml with the scores that our script prints. Returns milliseconds an epoch."""
    from sklearn import cluster, metrics

    data = Planetoid(root, "Cora", transform=NormalizeFeatures())[0].to(device)
    layers = torch.nn.ModuleList(
        [GCNConv(1433, 16, cached=True), GCNConv(16, 16, cached=True), torch.nn.Linear(16, 7)]
    )
    decays = zip(layers.to(device), (5e-4, 0, 5e-4), strict=True)
    optimizer = torch.optim.Adam(
        [{"params": layer.parameters(), "weight_decay": decay} for layer, decay in decays], 0.01
    )

    def forward(training: bool) -> torch.Tensor:
        h = data.x
        for conv in layers[:2]:
            h = functional.dropout(conv(h, data.edge_index).relu(), 0.5, training)
        return layers[2](h)

    for epoch in range(200):
        if epoch == 10:
            start = time.perf_counter()
        optimizer.zero_grad()
        functional.cross_entropy(forward(True)[data.train_mask], data.y[data.train_mask]).backward()
        optimizer.step()
        with torch.no_grad():
            out = forward(False)
            accuracy = float((out.argmax(1) == data.y)[data.val_mask].float().mean())
    seconds = time.perf_counter() - start
    points, truth = out[data.test_mask].cpu().numpy(), data.y[data.test_mask].cpu().numpy()
    groups = cluster.KMeans(7, n_init=10).fit_predict(points)
    print(accuracy, metrics.accuracy_score(truth, points.argmax(1)), metrics.silhouette_score(points, truth))
    print(metrics.normalized_mutual_info_score(truth, groups))
    return 1000 * seconds / 190


def sampler_milliseconds(loader: Any, nodes: int) -> float:
    def draw() -> None:
        loader.node_sampler.sample_from_nodes(NodeSamplerInput(torch.arange(BATCH), next(seeds)))

    seeds = iter(torch.randperm(nodes).split(BATCH)[:-1] * 20)
    draw()
    return milliseconds(draw, budget=1.5)


def link_milliseconds(build: Any, data: Data, fan_out: list[int], size: int) -> list[float]:
    """For `size` edges and as many negatives: sampling alone, and the whole batch with its features."""
    loader = build(data, fan_out, batch_size=size, neg_sampling_ratio=1.0)
    keys = cycle(torch.randperm(data.num_edges)[: 100 * size].split(size))
    loader(next(keys))
    sample = partial(loader.link_sampler.sample_from_edges, neg_sampling=loader.neg_sampling)
    return [
        milliseconds(lambda: sample(loader.input_data[next(keys)]), budget=1.5),
        milliseconds(lambda: loader(next(keys)), budget=1.5),
    ]


def link_batches(path: str) -> list[list[float]]:
    data = _saved_for_pyg_lib(path)
    return [link_milliseconds(LinkNeighborLoader, data, *case) for case in LINK_CASES]


def _saved_for_pyg_lib(path: str) -> Data:
    assert WITH_PYG_LIB, "this interpreter has no pyg-lib; pass --pyg-lib-python"
    return Data(**torch.load(path, weights_only=True))


def sampling(path: str) -> dict[str, float]:
    """With pyg-lib and layer trimming. GraphSAGE's layer is `SelfWeightConv` with the mean."""
    data = _saved_for_pyg_lib(path)
    loader = NeighborLoader(data, FAN_OUT, data.train_mask, batch_size=BATCH, shuffle=True)
    model = GraphSAGE(128, 128, 3, 40)
    optimizer = torch.optim.Adam(model.parameters())
    start = time.perf_counter()
    for batch in loader:
        optimizer.zero_grad()
        hops = {
            "num_sampled_nodes_per_hop": batch.num_sampled_nodes,
            "num_sampled_edges_per_hop": batch.num_sampled_edges,
        }
        out = model(batch.x, batch.edge_index, **hops)[: batch.batch_size]
        functional.cross_entropy(out, batch.y[: batch.batch_size]).backward()
        optimizer.step()
    return {"epoch": time.perf_counter() - start, "sampler": sampler_milliseconds(loader, data.num_nodes)}
