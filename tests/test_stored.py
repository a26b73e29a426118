"""Model folders and configs of each format, as released versions wrote them; and damaged ones."""

import json
import shutil
from pathlib import Path

import pytest
import yaml
from results import assert_same_rows, read

import pyg_course as pc
from pyg_course.analysis.cli import main
from pyg_course.runs.model_folder import FORMAT_VERSION

STORED = Path(__file__).with_name("stored")
RUNS = sorted(path.parent for path in STORED.rglob("config.yaml"))


@pytest.mark.parametrize("run", RUNS, ids=lambda run: str(run.relative_to(STORED)))
def test_stored_models_and_configs_still_open(run, tmp_path, monkeypatch):
    monkeypatch.chdir(run.parent)
    config = yaml.safe_load((run / "config.yaml").read_text())
    if "molecules" in config:
        pytest.importorskip("rdkit")
    sources = [f"--{name}={config[name]}" for name in ("edges", "nodes", "molecules") if name in config]
    assert main(["predict", run.name, *sources, "--out", str(tmp_path / "out.csv")]) == 0
    assert_same_rows(read(tmp_path / "out.csv"), read(run / "predictions.csv"))
    again = ["--config", str(run / "config.yaml"), "--epochs", "1", "--out", str(tmp_path / "run")]
    assert main([json.loads((run / "model/model.json").read_text())["task"], *again]) == 0


@pytest.fixture(params=["nodes", "format_2/nodes"])
def folder(request, tmp_path):
    return shutil.copytree(STORED / request.param / "model", tmp_path / "model")


def places(value, path=()):
    """Every leaf of a JSON value; of a list, only the first item."""
    if not isinstance(value, dict | list) or not value:
        return [path]
    items = value.items() if isinstance(value, dict) else [(0, value[0])]
    return [place for key, item in items for place in places(item, (*path, key))]


def edited(text, place, value):
    parent = about = json.loads(text)
    for key in place[:-1]:
        parent = parent[key]
    parent[place[-1]] = value
    return json.dumps(about)


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (("format_version",), FORMAT_VERSION + 1, "upgrade pyg_course"),
        (("model", "settings", "hidden"), 10**9, "do not fit the weights"),
        (("model", "settings", "hidden"), "4", "Expected `int`.*hidden"),
        (("model", "settings", "hops"), 10**9, "hops.*at most"),
        (("model", "settings", "layers"), 10**9, "layers.*at most"),
        (("model", "in_channels"), 10**10, "do not fit the weights"),
        (("schema", "num_features"), 10**10, "features"),
        (("task",), "links", "task"),
        (("structure",), "none", "structure"),
    ],
)
def test_an_edited_description_is_refused_by_name(folder, place, value, message):
    (folder / "model.json").write_text(edited((folder / "model.json").read_text(), place, value))
    with pytest.raises(pc.InputError, match=f"model.json.*{message}"):
        pc.predict_from(folder)


def test_no_edit_gives_a_traceback(folder):
    text, refused = (folder / "model.json").read_text(), []
    for place in places(json.loads(text)):
        for value in ({"a": [1]}, -(10**12)):
            (folder / "model.json").write_text(edited(text, place, value))
            try:
                pc.predict_from(folder, STORED / "edges.csv", STORED / "nodes.csv")
            except pc.InputError:
                refused.append(place)
    assert set(refused) == set(places(json.loads(text)))


def test_no_edit_of_a_blend_gives_a_traceback(tmp_path):
    folder = shutil.copytree(STORED / "format_2/blend/model", tmp_path / "model")
    text, refused = (folder / "model.json").read_text(), 0
    for place in (place for place in places(json.loads(text)) if place[0] == "model"):
        for value in ({"a": [1]}, -(10**12), "forest"):
            (folder / "model.json").write_text(edited(text, place, value))
            try:
                found = pc.predict_from(folder, STORED / "edges.csv", STORED / "nodes.csv")
                assert found.notna().all(axis=None)
            except pc.InputError:
                refused += 1
    assert refused > 15


@pytest.mark.parametrize("name", ["model.json", "weights.safetensors"])
def test_a_cut_file_is_refused_by_name(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:200])
    with pytest.raises(pc.InputError, match=f"{name}.*damaged"):
        pc.predict_from(folder)
