"""The model folder: `model.json` and `weights.safetensors`. Nothing in it is a pickle."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

import safetensors
import safetensors.torch
from torch import Tensor

from pyg_course.data.schema import Schema
from pyg_course.errors import InputError
from pyg_course.models import EmbeddingModel, GraphModel, LinkModel, Model, NodeModel, Predictor
from pyg_course.models.baselines import CommonNeighbors, LabelPropagation
from pyg_course.settings import Settings

FORMAT_VERSION = 1
Structure = Literal["none", "degrees", "positions"]  # positions come with degrees
_NETWORKS: dict[str, Any] = {
    kind.__name__: kind for kind in (NodeModel, GraphModel, LinkModel, EmbeddingModel)
}


@dataclass
class Trained:
    """A predictor, and all else that is needed to use it on new tables."""

    task: Literal["nodes", "links", "cluster", "graphs"]
    model: Any  # a network or a baseline
    schema: Schema
    structure: Structure = "none"  # the features that the edges add
    ids: list[str] = field(default_factory=list)  # the nodes that `memory` has rows for
    memory: dict[str, Tensor] = field(default_factory=dict)  # by node: positions, labels, is_training
    constants: dict[str, Tensor] = field(default_factory=dict)  # degree_mean, degree_scale, centres
    top: int = 10


def save(trained: Trained, folder: Path) -> None:
    model, parts = (
        trained.model,
        {"model": trained.model.state_dict(), "memory": trained.memory, "constants": trained.constants},
    )
    weights = safetensors.torch.save(
        {
            f"{part}/{name}": value.cpu().contiguous().clone()
            for part, values in parts.items()
            for name, value in values.items()
        }
    )
    about: dict[str, Any] = {"kind": type(model).__name__}
    if isinstance(model, Model):
        about |= {
            "in_channels": model.in_channels,
            "edge_dim": model.encoder.edge_dim,
            "settings": asdict(model.settings),
        }
    elif isinstance(model, LabelPropagation):
        about["alpha"] = model.alpha
    description = {
        "format_version": FORMAT_VERSION,
        "weights_sha256": hashlib.sha256(weights).hexdigest(),
        "model": about,
        "schema": trained.schema.to_json(),
        **{name: getattr(trained, name) for name in ("task", "structure", "top", "ids")},
    }
    folder.mkdir()
    (folder / "weights.safetensors").write_bytes(weights)
    (folder / "model.json").write_text(json.dumps(description, indent=1) + "\n", encoding="utf-8")


def load(folder: str | Path) -> Trained:
    """From a run folder, or from its `model` folder."""
    folder = Path(folder, "model") if Path(folder, "model").is_dir() else Path(folder)
    described, weights = folder / "model.json", folder / "weights.safetensors"
    if missing := [path for path in (described, weights) if not path.is_file()]:
        raise InputError(f"{missing[0]} is missing; give the folder of a finished run")
    try:
        about, content = json.loads(described.read_text(encoding="utf-8")), weights.read_bytes()
        if about["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{described} has format version {about['format_version']}, and this pyg_course reads up to "
                f"{FORMAT_VERSION}; upgrade pyg_course"
            )
        if hashlib.sha256(content).hexdigest() != about["weights_sha256"]:
            raise InputError(
                f"{weights} is damaged: its checksum differs from the one in model.json; copy it again"
            )
        return _restore(about, safetensors.torch.load(content))
    except (
        KeyError,
        TypeError,
        ValueError,
        AttributeError,
        RuntimeError,
        safetensors.SafetensorError,
    ) as error:
        if isinstance(error, InputError) and str(folder) in str(error):
            raise
        raise InputError(f"{described} is damaged ({error!r}); copy it again, or train anew") from error


def _restore(about: dict[str, Any], tensors: dict[str, Tensor]) -> Trained:
    def part(name: str) -> dict[str, Tensor]:
        return {key.partition("/")[2]: value for key, value in tensors.items() if key.startswith(f"{name}/")}

    schema, built = Schema.from_json(about["schema"]), about["model"]
    model: Any
    if built["kind"] == "LabelPropagation":
        model = LabelPropagation(schema.targets, built["alpha"])
    elif built["kind"] == "CommonNeighbors":
        model = CommonNeighbors()
    else:
        kind = _NETWORKS[built["kind"]]
        targets = [schema.targets] if issubclass(kind, Predictor) else []
        model = kind(built["in_channels"], *targets, Settings(**built["settings"]), built["edge_dim"])
    model.load_state_dict(part("model"))
    if about["task"] not in ("nodes", "links", "cluster", "graphs") or any(
        len(rows) != len(about["ids"]) for rows in part("memory").values()
    ):
        raise ValueError("its task or ids do not fit the weights")
    return Trained(
        about["task"],
        model.eval(),
        schema,
        about["structure"],
        about["ids"],
        part("memory"),
        part("constants"),
        about["top"],
    )
