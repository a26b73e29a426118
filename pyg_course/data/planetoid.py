"""Cora and CiteSeer through PyG's `Planetoid`, checked before anything is unpickled."""

import os
import shutil
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import platformdirs
import pooch
from torch_geometric.data import Data
from torch_geometric.datasets import Planetoid
from torch_geometric.transforms import NormalizeFeatures

from pyg_course.errors import InputError
from pyg_course.targets import Target

CLASS_NAMES = {
    "Cora": (
        "Theory",
        "Reinforcement learning",
        "Genetic algorithms",
        "Neural networks",
        "Probabilistic methods",
        "Case based",
        "Rule learning",
    ),
    "CiteSeer": ("AI", "ML", "IR", "DB", "Agents", "HCI"),
}
_SHA256 = {
    "ind.citeseer.allx": "2ac30345d95c9ec933a817ee0bdd6a5f077f8c184a20e696910192d534414668",
    "ind.citeseer.ally": "f704b2d986dde6c2669934de1f3ae5696a6cf9455c0f6b2646a2d135ea0a1c95",
    "ind.citeseer.graph": "d79a4ef9d3e7169aee8946145f6b7306e35bc79bffad26346cfb94e10e9912a7",
    "ind.citeseer.test.index": "2af990671580b6b2df5d158d1038f8292e30c9cd821b5453f399659b25b723d4",
    "ind.citeseer.tx": "539a8906a2da97628d212f2fdd668c109a8b3f0d36574b59e5d3fd5b5303da21",
    "ind.citeseer.ty": "55e5bd1ba1e733a04598753ad1a8d57957f4b8f89e74519f41f4f4938767e4ce",
    "ind.citeseer.x": "d20de19150741e555de0ed037195630fc194114ebc7fd72ced62810148aa22f6",
    "ind.citeseer.y": "8ba87e515d8e3ee3cf52f6d2c5b86aa73f11ecad825a808455209ec26cd54924",
    "ind.cora.allx": "9419ba2f26f5c35243db64aba110e0f35a04851609e0dc5433450676ca6b8543",
    "ind.cora.ally": "2b998f5cc7fedc86e7f97ca2498f47a1ffc1462c29e2d578b23bf3f62b6e7d71",
    "ind.cora.graph": "58f13302f39dde8852dad6fe6d15b89b077b6d7f837626bce671ef80344b383d",
    "ind.cora.test.index": "297ce89af2b51a6a194181c7dbe1796c6a1cf9cd9349a88383b1b1e227867875",
    "ind.cora.tx": "b9afbaa4a400df991f6f02ef677e1e44da55ffc04801fd02f9e673987829226a",
    "ind.cora.ty": "41f5ac76596a1699cc33f53084a2419e92961c42bb75f36fc38e616d348532ad",
    "ind.cora.x": "23cfa55d91c6f624233f5eb7b6e3f141f1bd2b2ae39608a63cf5d084bb27baab",
    "ind.cora.y": "94465c14eb53e04ca262198dcbb2521ee8af60fb3f3d546cd6ca24a511b0e7d1",
}
_TIMEOUT_SECONDS = 5


def data_root(given: str | Path | None = None) -> Path:
    return Path(
        given or os.environ.get("PYG_COURSE_DATA") or platformdirs.user_cache_dir("pyg_course")
    ).expanduser()


def dataset_name(given: str) -> str:
    for name in CLASS_NAMES:
        if name.lower() == given.lower():
            return name
    raise InputError(f"the dataset must be one of {', '.join(CLASS_NAMES)}, not {given!r}")


def topics(name: str = "Cora") -> Target:
    """The names of the classes."""
    return Target("topic", CLASS_NAMES[dataset_name(name)])


def raw_folder(name: str, root: str | Path | None) -> Path:
    plain = data_root(root) / name / "raw"
    return plain if plain.is_dir() else data_root(root) / "planetoid" / name / "raw"


def load_planetoid(name: str = "Cora", root: str | Path | None = None) -> Data:
    """The public split, with each paper's word counts scaled to sum to 1.

    The raw files are read from `ROOT/planetoid/NAME/raw` or `ROOT/NAME/raw`, which may be read-only.
    Missing ones are downloaded there.
    """
    name = dataset_name(name)
    folder = raw_folder(name, root)
    files = [file for file in _SHA256 if file.startswith(f"ind.{name.lower()}.")]
    # PyG writes beside the raw files, so it gets a private copy of the very bytes that were checked.
    with TemporaryDirectory() as scratch:
        (raw := Path(scratch, name, "raw")).mkdir(parents=True)
        for file in files:
            if not (folder / file).exists():
                _download(folder, file, files)
            if pooch.file_hash(shutil.copyfile(folder / file, raw / file)) != _SHA256[file]:
                raise InputError(
                    f"{folder / file} fails its SHA-256 check, so it was not opened; replace it with the original"
                )
        with warnings.catch_warnings(action="ignore"):  # the pickles name modules that numpy has since moved
            return _QuietPlanetoid(scratch, name, transform=NormalizeFeatures())[0]


class _QuietPlanetoid(Planetoid):
    def _process(self) -> None:
        self.log = False
        super()._process()


def _download(folder: Path, file: str, files: list[str]) -> None:
    downloader = pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)
    try:
        pooch.retrieve(f"{Planetoid.url}/{file}", _SHA256[file], file, folder, downloader=downloader)
    except (OSError, ValueError) as error:
        raise InputError(
            f"could not download {file} ({error}). Put {', '.join(files)} from {Planetoid.url} into {folder}, "
            "or point --data-root or PYG_COURSE_DATA at a folder that has them"
        ) from error
