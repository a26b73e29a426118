"""What each command is asked to do. Imports nothing heavy, because `--help` shows it."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, fields
from types import MappingProxyType
from typing import Any, ClassVar, Literal, Self

from pyg_course.columns import Columns
from pyg_course.errors import InputError
from pyg_course.runs.flags import RunOptions, given, pick
from pyg_course.runs.helptext import Option, options_of
from pyg_course.settings import GROUPS, Settings

log = logging.getLogger(__name__)
OF_EDGES = ("from_column", "to_column", "weight_column", "directed", "two_sided")
_OF_LABELS = ("task", "split_column", "smiles_column")
_OF_NODES = (
    "pair_loss",
    "pair_form",
    "pair_weight",
    "consistency",
    "consistency_ramp",
    "views",
    "label_inputs",
)
_OF_LOADERS = ("loader", "fan_out", "parts", "parts_per_batch")


@dataclass(frozen=True)
class GraphFiles:
    """One graph.

    Args:
        edges: A table with a row for each edge, or a GraphML, GEXF or GML file.
        nodes: A table with a row for each node.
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
class LabelOptions:
    """Classes.

    Args:
        positive: The class that precision, recall and the threshold are about; by default the rarer of two.
    """

    positive: str | None = None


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
        clusters: Number of clusters; found from the graph when not given.
    """

    clusters: int | None = None


@dataclass(frozen=True)
class PredictOptions:
    """Using a trained model.

    Args:
        pairs: For a link model, the pairs to score; by default each node's best new links are listed.
        out: The file to write: a table (.csv, .csv.gz, .parquet), or the graph with its predictions (.gexf, .graphml).
        overwrite: Replace that file if it exists.
        device: Where to predict, wherever the model was trained: cpu, cuda, cuda:1 or mps.
    """

    pairs: str | None = None
    out: str | None = None
    overwrite: bool = False
    device: str = "auto"


@dataclass(frozen=True, kw_only=True)
class Request:
    """Each field is a group of flags."""

    command: ClassVar[str]
    example: ClassVar[str]
    unlisted: ClassVar[tuple[str, ...]] = (
        "smiles_column",
    )  # accepted, as from a config, but left out of the help
    reworded: ClassVar[Mapping[str, str]] = {}

    @classmethod
    def groups(cls) -> dict[str, Any]:
        """The command's own come first."""
        own_first = sorted(fields(cls), key=lambda field: field.name in ("columns", "run", "settings"))
        return {field.name: Settings if field.name == "settings" else field.type for field in own_first}

    @classmethod
    def listed(cls) -> tuple[list[Option], list[Option]]:
        """The options that apply: the command's own, and those of its networks."""
        options = [
            option._replace(text=cls.reworded.get(option.name, option.text))
            for option in options_of(cls.groups().values())
            if option.name not in cls.unlisted
        ]
        network = [each for each in options if each.group in GROUPS and each.name not in ("seed", "device")]
        own = [each for each in options if each not in network]
        own = [each._replace(group=RunOptions) if each.group in GROUPS else each for each in own]
        return own, [each for each in network if Settings.may_use(each.name, cls.command)]

    @classmethod
    def idle(cls, options: Mapping[str, Any]) -> tuple[str, ...]:
        """The flags that are accepted, but do not apply."""
        return ("smiles_column",)

    @classmethod
    def of(cls, **options: Any) -> Self:
        """From the flags as keywords."""
        groups = cls.groups()
        defaults = {field.name: field.default for group in groups.values() for field in fields(group)}
        if unknown := options.keys() - defaults.keys():
            raise InputError(
                f"unknown option {', '.join(sorted(unknown))}; the names are those of the flags, with _ for -"
            )
        if callable(options.get("conv")):
            raise InputError(
                "a run stores its model without code, so conv is a name here; for a class, use fit"
            )
        if idle := [
            name for name in cls.idle(options) if options.get(name) not in (None, [], defaults[name])
        ]:
            log.warning("Without effect here: %s.", ", ".join(f"--{name.replace('_', '-')}" for name in idle))
        used = {name: value for name, value in options.items() if name not in idle}
        parts: dict[str, Any] = {
            name: pick(kind, used) for name, kind in groups.items() if kind is not Settings
        }
        if "settings" in groups:
            parts["settings"] = MappingProxyType(given(Settings, used))
        return cls(**parts)


@dataclass(frozen=True, kw_only=True)
class DemoRequest(Request):
    """Run nodes, links and cluster on the karate club."""

    command, example = "demo", "--out demo"
    run: RunOptions
    settings: Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class TrainingRequest(Request):
    columns: Columns
    run: RunOptions
    settings: Mapping[str, Any]  # only those that the user gave; they bind every network

    @property
    def seeds(self) -> range:
        return self.run.seeds_from(self.settings.get("seed", 0))


@dataclass(frozen=True, kw_only=True)
class NodesRequest(TrainingRequest):
    """Predict a column of the node table."""

    command, example = "nodes", "--edges edges.csv --nodes nodes.csv --target fraud --out run"
    files: GraphFiles
    labels: LabelOptions


@dataclass(frozen=True, kw_only=True)
class LinksRequest(TrainingRequest):
    """Suggest new links."""

    command, example = "links", "--edges edges.csv --top 10 --out run"
    unlisted = ("target", "temperature", *_OF_LABELS, *_OF_NODES)
    reworded = MappingProxyType(
        {"time_column": "Dates or numbers in the edge table; the latest edges are held out."}
    )
    files: GraphFiles
    links: LinkOptions


@dataclass(frozen=True, kw_only=True)
class ClustersRequest(TrainingRequest):
    """Group the nodes without labels."""

    command, example = "cluster", "--edges edges.csv --nodes nodes.csv --out run"
    unlisted = ("time_column", *_OF_LABELS, *_OF_NODES)
    reworded = MappingProxyType({"target": "Known classes, which only score the finished clusters."})
    files: GraphFiles
    clustering: ClusterOptions

    @classmethod
    def idle(cls, options: Mapping[str, Any]) -> tuple[str, ...]:
        return ("smiles_column", "time_column")


@dataclass(frozen=True, kw_only=True)
class GraphsRequest(TrainingRequest):
    """Predict a property of molecules or other graphs."""

    command, example = "graphs", "--molecules table.csv --target toxic --out run"
    unlisted = ("ignore", "temperature", *OF_EDGES, *_OF_NODES, *_OF_LOADERS)
    reworded = MappingProxyType(
        {"header": "Whether the table starts with column names; inferred if not given."}
    )
    files: GraphSetFiles
    chemistry: MoleculeOptions
    labels: LabelOptions

    @classmethod
    def idle(cls, options: Mapping[str, Any]) -> tuple[str, ...]:
        of_tables = (
            "target",
            "id",
            "split_column",
            "time_column",
            "smiles_column",
            "header",
            "ignore",
            "features",
        )
        return OF_EDGES + (of_tables if options.get("tu") is not None else ())


@dataclass(frozen=True, kw_only=True)
class PredictRequest(Request):
    """Apply the model in a run's folder to new data."""

    command, example = "predict", "RUN --edges edges.csv --nodes new.csv --out predictions.csv"
    unlisted = ("target", "task", "split_column", "time_column", "directed", "two_sided")
    reworded = MappingProxyType({"ignore": "A feature to predict without; repeat it for several."})
    columns: Columns
    graph: GraphFiles
    graphs: GraphSetFiles
    output: PredictOptions

    @classmethod
    def idle(cls, options: Mapping[str, Any]) -> tuple[str, ...]:
        return (
            "task",
            "time_column",
            "directed",
            "two_sided",
            *(OF_EDGES[:3] if options.get("edges") is None else ("smiles_column",)),
        )
