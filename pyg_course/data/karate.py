"""Zachary's karate club (1977), which ships with PyG and networkx."""

import torch
from torch_geometric.data import Data
from torch_geometric.datasets import KarateClub

from pyg_course.targets import Target

LEADERS = [0, 33]


def load_karate(four_groups: bool = False) -> tuple[Data, Target]:
    """The two real clubs, of which only the leaders are labelled; or PyG's four communities, all labelled."""
    data = KarateClub()[0].clone()
    if four_groups:
        data.train_mask = torch.ones(data.num_nodes, dtype=torch.bool)
        return data, Target("group", tuple(f"Group {k + 1}" for k in range(4)))
    import networkx

    clubs = ("Mr. Hi", "Officer")
    data.y = torch.tensor([clubs.index(club) for _, club in networkx.karate_club_graph().nodes(data="club")])
    data.train_mask = torch.isin(torch.arange(data.num_nodes), torch.tensor(LEADERS))
    data.test_mask = ~data.train_mask
    return data, Target("club", clubs)
