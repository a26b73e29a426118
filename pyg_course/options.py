"""What a run is asked to do, besides `Settings`. Imports nothing heavy, because `--help` shows it."""

from dataclasses import dataclass
from typing import Literal

from pyg_course.errors import InputError


@dataclass(frozen=True)
class RunOptions:
    """Where and how often to run.

    Args:
        out: The run folder.
        seeds: Repeat with this many seeds and report the means.
        plots: Draw the pictures.
        overwrite: Replace the results that the folder holds.
        resume: Go on with the interrupted run in the folder.
    """

    out: str | None = None
    seeds: int = 1
    plots: bool = True
    overwrite: bool = False
    resume: bool = False

    def __post_init__(self) -> None:
        if self.seeds < 1:
            raise InputError(f"seeds is {self.seeds}, but must be at least 1")


@dataclass(frozen=True)
class GraphFiles:
    """One graph.

    Args:
        edges: The edge list, or a GraphML, GEXF or GML file.
        nodes: The node table.
    """

    edges: str | None = None
    nodes: str | None = None


@dataclass(frozen=True)
class GraphSetFiles:
    """Many graphs.

    Args:
        molecules: A table with a column of SMILES.
        tu: A folder in the TU format.
    """

    molecules: str | None = None
    tu: str | None = None


@dataclass(frozen=True)
class MoleculeOptions:
    """How molecules are described and split.

    Args:
        features: One-hot elements and bond types alone, or with further atom and bond features.
        split: How molecules are held out when no column says so; "scaffold" tests on unseen ring systems.
    """

    features: Literal["elements", "rich"] = "rich"
    split: Literal["random", "scaffold"] = "random"


@dataclass(frozen=True)
class LinkOptions:
    """Link prediction.

    Args:
        top: New links to list for each node.
    """

    top: int = 10

    def __post_init__(self) -> None:
        if self.top < 1:
            raise InputError(f"top is {self.top}, but must be at least 1")


@dataclass(frozen=True)
class ClusterOptions:
    """Clustering.

    Args:
        clusters: Number of clusters; chosen by modularity when not given.
    """

    clusters: int | None = None


@dataclass(frozen=True)
class PredictOptions:
    """Using a trained model.

    Args:
        pairs: For a link model, the pairs to score; by default each node's best new links are listed.
        out: The file to write: CSV, or Parquet if it ends in .parquet.
        overwrite: Replace that file if it exists.
    """

    pairs: str | None = None
    out: str | None = None
    overwrite: bool = False


@dataclass(frozen=True)
class DataRoot:
    """Where public data lies.

    Args:
        data_root: Its folder; by default PYG_COURSE_DATA, else the user's cache folder.
    """

    data_root: str | None = None


@dataclass(frozen=True)
class PlanetoidOptions:
    """The citation graph.

    Args:
        dataset: Cora or CiteSeer.
    """

    dataset: str = "Cora"
