"""Predict a property of molecules, such as toxicity, from SMILES or from a TU folder."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import pyg_course as pc
from pyg_course import plots, runs

CONFIG = Path(__file__).resolve().parents[1] / "configs" / "tox21.yaml"


@dataclass(frozen=True)
class Molecules:
    """The graphs.

    Args:
        molecules: A table with a column of SMILES, here or under the data root.
        tu: A folder in the TU format, in place of that table.
        data_root: Where public data lies; by default PYG_COURSE_DATA, else the user's cache folder.
        features: One-hot elements and bond types alone, or with further atom and bond features.
        split: How molecules are held out when no column says so; "scaffold" tests on unseen ring systems.
    """

    molecules: str | None = None
    tu: str | None = None
    data_root: str | None = None
    features: Literal["elements", "rich"] = "rich"
    split: Literal["random", "scaffold"] = "random"


def main() -> None:
    groups = Molecules, pc.Columns, runs.RunOptions, pc.Settings
    source, columns, options, settings = runs.read_flags(__doc__, CONFIG, *groups, task="graphs")
    # Imported only now, so that --help does not wait for torch.
    from pyg_course.data.molecules import read_molecules
    from pyg_course.data.planetoid import data_root
    from pyg_course.data.splitting import split_graphs
    from pyg_course.data.tu import read_tu

    # Data: a small graph for each row, split by scaffold or at random.
    path = Path(source.tu or source.molecules or "")
    if not (path := path if path.exists() else data_root(source.data_root) / path).exists():
        raise pc.InputError(
            f"{path} is missing; put MoleculeNet's table there, or pass --molecules or --data-root"
        )
    if source.tu:
        source, columns = replace(source, molecules=None, tu=path), replace(columns, target=[])
        named = read_tu(path, columns)
    else:
        source = replace(source, molecules=path)
        named = read_molecules(path, columns, features=source.features)
    print(*named.notes, sep="\n")
    data = split_graphs(named, source.split == "scaffold" and not source.tu, settings.seed)
    folder = runs.open_folder(
        "molecules", "python scripts/train_molecules.py", source, columns, options, settings
    )

    trials, schema = [], named.schema
    for seeded in options.seeded(settings):
        # Model: add conv=YourLayer, or put any module with forward(x, edge_index, batch) here.
        edge_dim = schema.num_edge_features if settings.updates_edges else 0
        model = pc.GraphModel(schema.num_features, schema.targets, seeded, edge_dim)

        # Loader: `fit` joins `batch_size` graphs into one, with no edges between them.
        history = pc.fit(
            model, data, settings=seeded, checkpoint=folder.checkpoint(settings.conv, seeded.seed)
        )
        trials.append(runs.Trial(seeded.seed, pc.evaluate(model, data), model, history))

    result = runs.network_result(named, data, trials[0], runs.summarise(settings.conv, trials))
    runs.save(folder, result)

    # Pictures
    labels, classes = data.union.y[:, 0].numpy(), schema.targets[0].classes
    colours = plots.class_names(classes, labels) if classes else labels
    folder.draw("embedding.png", plots.embeddings, {"Learned embedding": result.embedding}, colours)
    runs.write_report(folder, result)


if __name__ == "__main__":
    raise SystemExit(runs.exit_status(main))
