"""The model folder: `model.json` and `weights.safetensors`. Nothing in it is a pickle."""

import hashlib
import json
import math
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from pyg_course.data.features import Dates, Numbers
from pyg_course.data.schema import Schema
from pyg_course.errors import InputError
from pyg_course.models import EmbeddingModel, GraphModel, LinkModel, Model, NodeModel, Predictor
from pyg_course.models.baselines import CommonNeighbors, LabelPropagation
from pyg_course.models.structure import DEGREE_WIDTH
from pyg_course.settings import Settings

FORMAT_VERSION = 2
Structure = Literal["none", "degrees", "positions"]  # positions come with degrees
_NETWORKS: dict[str, Any] = {
    kind.__name__: kind for kind in (NodeModel, GraphModel, LinkModel, EmbeddingModel)
}
_KINDS: dict[str, Any] = {
    "nodes": NodeModel | LabelPropagation,
    "graphs": GraphModel | LabelPropagation,
    "links": LinkModel | CommonNeighbors,
    "cluster": EmbeddingModel,
}


@dataclass
class Trained:
    """A predictor, and all else that is needed to use it on new tables."""

    task: Literal["nodes", "links", "cluster", "graphs"]
    model: Any  # a network or a baseline
    schema: Schema
    structure: Structure = "none"  # the features that the edges add
    ids: list[str] = field(default_factory=list)  # the nodes that `memory` has rows for
    memory: dict[str, Tensor] = field(
        default_factory=dict
    )  # by node: positions, labels, is_training, summary
    constants: dict[str, Tensor] = field(
        default_factory=dict
    )  # degree_mean, degree_scale, centres, edge_bits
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
        about, content = msgspec.json.decode(described.read_bytes()), weights.read_bytes()
        if about["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{described} has format version {about['format_version']}, and this pyg_course reads up to "
                f"{FORMAT_VERSION}; upgrade pyg_course"
            )
        if hashlib.sha256(content).hexdigest() != about["weights_sha256"]:
            raise InputError(
                f"{weights} is damaged: its checksum differs from the one in model.json; copy it again"
            )
        about = _from_format_1(about) if about["format_version"] == 1 else about
        return _restore(about, safetensors.torch.load(content))
    except (
        KeyError,
        ArithmeticError,
        TypeError,
        ValueError,
        AttributeError,
        RuntimeError,
        safetensors.SafetensorError,
    ) as error:
        if isinstance(error, InputError) and str(folder) in str(error):
            raise
        raise InputError(
            f"{described} is damaged ({str(error)[:300]}); copy it again, or train anew"
        ) from error


def _from_format_1(about: dict[str, Any]) -> dict[str, Any]:
    """Format 1 recorded no notations, ranges or unit of weights. Its models go on reading as they did."""
    schema, unrecorded = about["schema"], {"mark": None, "units": None}
    for encoder in schema["encoders"]:
        if encoder["kind"] == "numbers":  # two standard deviations stand in for the range
            ends = [encoder["centre"] + side * encoder["scale"] for side in (-2, 2)]
            low, high = [math.sinh(end) * encoder["unit"] for end in ends] if encoder["unit"] else ends
            encoder |= {"notation": unrecorded, "seen": {"low": low, "high": high}}
    schema["weighting"] = {"notation": unrecorded} if _checked(schema, "weighted", bool) else None
    schema["target_notations"] = {target["name"]: unrecorded for target in schema["targets"]}
    schema["format_1"] = True
    settings = about["model"].get("settings", {})
    for setting in fields(Settings):  # it stored them as given, such as skip=1 or patience=20.0
        value = settings.get(setting.name)
        if setting.type in (bool, int) and isinstance(value, int | float) and setting.type(value) == value:  # type: ignore[operator]
            settings[setting.name] = setting.type(value)  # type: ignore[operator]
    return about


def _restore(about: dict[str, Any], tensors: dict[str, Tensor]) -> Trained:
    """Checks the description against the tensors before it builds anything."""

    def part(name: str) -> dict[str, Tensor]:
        return {key.partition("/")[2]: value for key, value in tensors.items() if key.startswith(f"{name}/")}

    def typed(name: str) -> Any:
        return _checked(about, name, Trained.__annotations__[name])

    schema, weights = Schema.from_json(about["schema"]), part("model")
    trained = Trained(
        typed("task"),
        None,
        schema,
        typed("structure"),
        typed("ids"),
        part("memory"),
        part("constants"),
        typed("top"),
    )
    with torch.device("meta"):
        outline = _build(about["model"], schema)
    if {name: value.shape for name, value in outline.state_dict().items()} != {
        name: value.shape for name, value in weights.items()
    }:
        raise ValueError("its settings do not fit the weights")
    _check_parts(trained, outline)
    trained.model = _build(about["model"], schema).eval()
    trained.model.load_state_dict(weights)
    return trained


def _checked(values: dict[str, Any], name: str, kind: Any) -> Any:
    try:
        return msgspec.convert(values[name], kind)
    except msgspec.ValidationError as error:
        raise ValueError(f"{name}: {error}") from None


def _build(about: dict[str, Any], schema: Schema) -> torch.nn.Module:
    if about["kind"] == "LabelPropagation":
        return LabelPropagation(
            schema.targets, _checked(about, "alpha", Annotated[float, msgspec.Meta(ge=0, le=1)])
        )
    if about["kind"] == "CommonNeighbors":
        return CommonNeighbors()
    kind = _NETWORKS[about["kind"]]
    targets = [schema.targets] if issubclass(kind, Predictor) else []
    settings = _checked(about, "settings", Settings)
    return kind(_checked(about, "in_channels", int), *targets, settings, _checked(about, "edge_dim", int))


def _check_parts(trained: Trained, model: Any) -> None:
    schema, memory = trained.schema, trained.memory
    added = DEGREE_WIDTH * (trained.structure != "none") + (
        memory["positions"].size(1) if "positions" in memory else 0
    )
    numbers = [encoder for encoder in schema.encoders if isinstance(encoder, Numbers | Dates)]
    fits = {
        "task": isinstance(model, _KINDS[trained.task]),
        "ids": {len(set(trained.ids)), *map(len, memory.values())} == {len(trained.ids)},
        "structure": ("degree_mean" in trained.constants, "positions" in memory)
        == (trained.structure != "none", trained.structure == "positions"),
        "labels": getattr(model, "reads_labels", False) == ("labels" in memory),
        "features": not isinstance(model, Model) or model.in_channels == schema.num_features + added,
        "encoders": not schema.encoders
        or sum(encoder.width for encoder in schema.encoders) == schema.num_features,
        "scales": all(encoder.scale > 0 for encoder in numbers)
        and (not schema.weighting or schema.weighting.typical > 0),
        "top": trained.top > 0,
    }
    if wrong := [name for name, holds in fits.items() if not holds]:
        raise ValueError(f"what it says of {' and '.join(wrong)} does not fit the rest")
