import logging
import os
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings
from torch_geometric.data import Data

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None,
                          suppress_health_check=list(HealthCheck))  # fmt: skip
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def data_folder():
    folder = os.environ.get("PYG_COURSE_DATA")
    if not folder or not Path(folder, "planetoid").is_dir():
        pytest.skip("set PYG_COURSE_DATA to a folder with the public data sets")
    return Path(folder)


@pytest.fixture(params=["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"])
def device(request):
    return torch.device(request.param)


@pytest.fixture
def kernel_calls(monkeypatch):
    """The names of the kernels that run."""
    from pyg_course.kernels import launch

    names, dispatch = [], launch._dispatch
    monkeypatch.setattr(
        launch, "_dispatch", lambda name, *rest: (names.append(name), dispatch(name, *rest))[1]
    )
    return names


@pytest.fixture
def communities():
    """Three groups of 40 nodes, linked mostly within the group, whose features hint at it."""
    random = torch.Generator().manual_seed(1)
    y = torch.arange(120) % 3
    chance = torch.where(y[:, None] == y, 0.2, 0.005)
    upper = (torch.rand(120, 120, generator=random) < chance).triu(1)
    x = torch.randn(120, 8, generator=random) + 1.5 * torch.eye(8)[y]
    part = torch.arange(120) // 40
    return Data(x=x, edge_index=(upper | upper.t()).nonzero().t(), y=y,
                train_mask=part == 0, val_mask=part == 1, test_mask=part == 2)  # fmt: skip


@pytest.fixture
def file(tmp_path):
    def write(content, name="edges.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.fixture(autouse=True)
def pictures_are_drawn(request, monkeypatch):
    """A run only warns of a picture that fails; a test must not pass over one."""

    def fail(message, *arguments):
        pytest.fail(message % arguments)

    if not request.node.get_closest_marker("spoils_a_picture"):
        monkeypatch.setattr(logging.getLogger("pyg_course.runs.folder"), "warning", fail)
