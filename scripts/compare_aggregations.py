"""Train the same network with every layer, and with no graph at all, and compare their accuracy."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from pyg_course import Settings, plots
from pyg_course.flags import exit_status, parse, pick
from pyg_course.options import DataRoot, PlanetoidOptions, RunOptions

CONFIG = Path(__file__).resolve().parents[1] / "configs" / "compare.yaml"
LAYERS: dict[str, dict[str, Any]] = {
    "no graph": {"conv": "none"},
    **{conv: {"conv": conv} for conv in ("sum", "diagonal", "self-weight", "mean", "kipf", "max", "min")},
    "kipf, I after": {"conv": "kipf", "self_loops": "after"},
    "kipf, I both": {"conv": "kipf", "self_loops": "both"},
    "self-weight, mean": {"conv": "self-weight", "aggr": "mean"},
    "residual": {"conv": "residual", "stem": True},
    "attention": {"conv": "attention", "heads": 8},
    "node-edge": {"conv": "node-edge", "stem": True},
}


def main() -> None:
    values = parse(
        [PlanetoidOptions, DataRoot, RunOptions, Settings], __doc__, default_config=CONFIG, chosen=Settings
    )
    # Imported only now, so that --help and mistakes in the flags do not wait for torch.
    import pandas as pd

    from pyg_course import NodeModel, evaluate
    from pyg_course.data.planetoid import load_planetoid
    from pyg_course.workflows.run import Run

    settings, data = pick(Settings, values), load_planetoid(values["dataset"], values["data_root"])
    run = Run(
        values, "comparison", "python scripts/compare_aggregations.py", ["comparison.png"], ["comparison.csv"]
    )
    build, results = partial(NodeModel, data.num_features, int(data.y.max()) + 1), {}
    for name, layer in LAYERS.items():
        if values["conv"] in (None, layer["conv"]) or name == "no graph":
            models = [run.train(name, build, data, replace(settings, **layer), seed)[0] for seed in run.seeds]
            results[name] = run.summarise([evaluate(model, data) for model in models])

    rows = [
        (name, r["validation"]["accuracy"], r["test"]["accuracy"], r["std"]["test"]["accuracy"])
        for name, r in results.items()
    ]
    table = pd.DataFrame(rows, columns=["layer", "validation", "test", "test_std"]).sort_values(
        "validation", ascending=False
    )
    best = table["layer"].iloc[0]
    if run.writes:
        print(table.to_string(index=False, float_format="%.3f"))
        metrics = results[best] | {
            "chosen": {"name": best},
            "baselines": {"no graph": results["no graph"]},
            "layers": results,
        }
        run.finish(metrics, {"comparison.csv": table})
    seeds = {name: [seed["test"]["accuracy"] for seed in result["seeds"]] for name, result in results.items()}
    run.draw(
        "comparison.png", lambda path: plots.comparison(path, seeds, f"{values['dataset']} test accuracy")
    )
    run.close()


if __name__ == "__main__":
    raise SystemExit(exit_status(main))
