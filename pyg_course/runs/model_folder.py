"""The model folder: `model.json` and `weights.safetensors`. Nothing in it is a pickle."""

import hashlib
import json
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec
import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from pyg_course.data.encoders import Dates, Numbers
from pyg_course.data.schema import Schema
from pyg_course.errors import InputError
from pyg_course.models import Model
from pyg_course.settings import Settings

FORMAT_VERSION = 2
Structure = Literal["none", "degrees", "positions"]  # positions come with degrees
Question = Literal["nodes", "links", "cluster", "graphs"]
M = TypeVar("M", bound=nn.Module)
_DAMAGE = (
    KeyError,
    ArithmeticError,
    TypeError,
    ValueError,
    AttributeError,
    RuntimeError,
    safetensors.SafetensorError,
)


@dataclass(frozen=True)
class State:
    """All that a predictor has learned, as JSON and tensors."""

    about: dict[str, Any]  # its kind, and what that is built from
    weights: dict[str, Tensor] = field(default_factory=dict)
    structure: Structure = "none"  # the features that the edges add
    ids: list[str] = field(default_factory=list)  # the nodes that `memory` has rows for
    memory: dict[str, Tensor] = field(default_factory=dict)  # positions, groups, labels, is_training, summary
    constants: dict[str, Tensor] = field(
        default_factory=dict
    )  # degree_mean, degree_scale, centres, edge_bits

    @staticmethod
    def of_network(model: nn.Module, **parts: Any) -> "State":
        """One with layers of the user's own keeps its weights, but cannot be built again."""
        about: dict[str, Any] = {"kind": "own"}
        if isinstance(model, Model) and isinstance(model.settings.conv, str):
            sizes = {"in_channels": model.in_channels, "edge_dim": model.encoder.edge_dim}
            about = {"kind": type(model).__name__, **sizes, "settings": asdict(model.settings)}
        return State(about, model.state_dict(), **parts)

    def loaded(self, build: Callable[[], M]) -> M:
        """`build()` with these weights. It is first built without memory, to see that they fit."""
        with torch.device("meta"):
            shapes = {name: value.shape for name, value in build().state_dict().items()}
        if shapes != {name: value.shape for name, value in self.weights.items()}:
            raise ValueError("its settings do not fit the weights")
        (model := build()).load_state_dict(self.weights)
        return model.eval()


@dataclass(frozen=True)
class Stored:
    task: Question
    schema: Schema
    state: State
    top: int = 10


def save_model(stored: Stored, folder: Path) -> None:
    state = stored.state
    parts = {"model": state.weights, "memory": state.memory, "constants": state.constants}
    tensors = {f"{part}/{name}": value for part, values in parts.items() for name, value in values.items()}
    weights = safetensors.torch.save(
        {name: value.cpu().contiguous().clone() for name, value in tensors.items()}
    )
    description = {
        "format_version": FORMAT_VERSION,
        "weights_sha256": hashlib.sha256(weights).hexdigest(),
        "model": state.about,
        "schema": stored.schema.to_json(),
        "task": stored.task,
        "structure": state.structure,
        "top": stored.top,
        "ids": state.ids,
    }
    folder.mkdir()
    (folder / "weights.safetensors").write_bytes(weights)
    (folder / "model.json").write_text(json.dumps(description, indent=1) + "\n", encoding="utf-8")


@contextmanager
def reading_model(folder: str | Path) -> Iterator[Stored]:
    """From a run folder, or its `model` folder. What fails inside the block is put down to a damaged file."""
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
        if about["model"]["kind"] == "own":
            raise InputError(
                f"{weights} is of a network of your own; load its tensors model/... in your code"
            )
        yield _parsed(about, safetensors.torch.load(content))
    except _DAMAGE as error:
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
    schema["weighting"] = {"notation": unrecorded} if checked(schema, "weighted", bool) else None
    schema["target_notations"] = {target["name"]: unrecorded for target in schema["targets"]}
    schema["format_1"] = True
    settings = about["model"].get("settings", {})
    for setting in fields(Settings):  # it stored them as given, such as skip=1 or patience=20.0
        value = settings.get(setting.name)
        if setting.type in (bool, int) and isinstance(value, int | float) and setting.type(value) == value:  # type: ignore[operator]
            settings[setting.name] = setting.type(value)  # type: ignore[operator]
    return about


def checked(values: dict[str, Any], name: str, kind: Any) -> Any:
    try:
        return msgspec.convert(values[name], kind)
    except msgspec.ValidationError as error:
        raise ValueError(f"{name}: {error}") from None


def require(**fits: Any) -> None:
    if wrong := [name for name, holds in fits.items() if not holds]:
        raise ValueError(f"what it says of {' and '.join(wrong)} does not fit the rest")


def under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {key.removeprefix(prefix): value for key, value in tensors.items() if key.startswith(prefix)}


def _parsed(about: dict[str, Any], tensors: dict[str, Tensor]) -> Stored:
    weights, memory, constants = (under(part, tensors) for part in ("model/", "memory/", "constants/"))
    schema, top = Schema.from_json(about["schema"]), checked(about, "top", int)
    ids, structure = checked(about, "ids", list[str]), checked(about, "structure", Structure)
    scales = [encoder.scale for encoder in schema.encoders if isinstance(encoder, Numbers | Dates)]
    require(
        ids={len(set(ids)), *map(len, memory.values())} == {len(ids)},
        structure=structure
        == ("positions" if "positions" in memory else "degrees" if "degree_mean" in constants else "none"),
        features=not schema.encoders
        or sum(encoder.width for encoder in schema.encoders) == schema.num_features,
        scales=min(scales, default=1) > 0 and (not schema.weighting or schema.weighting.typical > 0),
        top=top > 0,
    )
    state = State(about["model"], weights, structure, ids, memory, constants)
    return Stored(checked(about, "task", Question), schema, state, top)
