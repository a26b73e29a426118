"""Train the same network with every layer, and with no graph at all, and compare their accuracy."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyg_course as pc
from pyg_course import plots, runs

CONFIG = Path(__file__).resolve().parents[1] / "configs" / "compare.yaml"
# Add your own as "name": {"conv": YourLayer}.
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


@dataclass(frozen=True)
class Comparison:
    """What is compared.

    Args:
        dataset: Cora or CiteSeer.
        data_root: Where public data lies; by default PYG_COURSE_DATA, else the user's cache folder.
        conv: Only the forms of this layer, beside no graph; by default every layer.
    """

    dataset: str = "Cora"
    data_root: str | None = None
    conv: str | None = None


def main() -> None:
    asked, options, settings = runs.read_flags(
        __doc__, CONFIG, Comparison, runs.RunOptions, pc.Settings, variants=LAYERS.values()
    )
    import pandas as pd  # only now, so that --help does not wait for it

    from pyg_course.data.planetoid import load_planetoid, topics

    data, target = load_planetoid(asked.dataset, asked.data_root), topics(asked.dataset)
    outputs: dict[str, Any] = {"pictures": ["comparison.png"], "results": ["comparison.csv"]}
    folder = runs.open_folder(
        "comparison", "python scripts/compare_aggregations.py", asked, options, settings, **outputs
    )

    results = {}
    for name, layer in LAYERS.items():
        if asked.conv not in (None, layer["conv"]) and name != "no graph":
            continue
        trials = []
        for seeded in options.seeded(settings):
            model = pc.NodeModel(data.num_features, target, replace(seeded, **layer))
            pc.fit(model, data, checkpoint=folder.checkpoint(name, seeded.seed))
            trials.append(runs.Trial(seeded.seed, pc.evaluate(model, data)))
        results[name] = runs.summarise(name, trials, with_training=True)

    rows = [
        (name, r["validation"]["accuracy"], r["test"]["accuracy"], r["std"]["test"]["accuracy"])
        for name, r in results.items()
    ]
    table = pd.DataFrame(rows, columns=["layer", "validation", "test", "test_std"])
    table = table.sort_values("validation", ascending=False)
    if folder.writes:
        print(table.to_string(index=False, float_format="%.3f"))
    metrics = results[table["layer"].iloc[0]] | {
        "baselines": {"no graph": results["no graph"]},
        "layers": results,
    }
    runs.save_tables(folder, metrics, {"comparison.csv": table})

    seeds = {name: [seed["test"]["accuracy"] for seed in result["seeds"]] for name, result in results.items()}
    folder.draw("comparison.png", plots.comparison, seeds, f"{asked.dataset} test accuracy")
    folder.tidy()


if __name__ == "__main__":
    raise SystemExit(runs.exit_status(main))
