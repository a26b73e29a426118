"""Predict a property of molecules, such as toxicity, from SMILES or from a TU folder."""

from dataclasses import replace
from pathlib import Path

from pyg_course import Columns, InputError, Settings
from pyg_course.flags import exit_status, parse, pick
from pyg_course.options import DataRoot, GraphSetFiles, MoleculeOptions, RunOptions

CONFIG = Path(__file__).resolve().parents[1] / "configs" / "tox21.yaml"


def main() -> None:
    groups = [GraphSetFiles, DataRoot, MoleculeOptions, Columns, RunOptions, Settings]
    values = parse(groups, __doc__, default_config=CONFIG)
    # Imported only now, so that --help and mistakes in the flags do not wait for torch.
    from pyg_course.data.planetoid import data_root
    from pyg_course.workflows.analysis import read_graph_set
    from pyg_course.workflows.contest import Candidate
    from pyg_course.workflows.labelled import study_graphs
    from pyg_course.workflows.report import present
    from pyg_course.workflows.run import Run

    settings, columns, root = pick(Settings, values), pick(Columns, values), data_root(values["data_root"])
    if values["tu"]:  # it replaces the config's table
        values["molecules"], values["target"], columns = None, None, replace(columns, target=[])
    source = "tu" if values["tu"] else "molecules"
    if values[source] and not Path(values[source]).exists():
        values[source] = str(root / values[source])
        if not Path(values[source]).exists():
            raise InputError(
                f"{values[source]} is missing; put MoleculeNet's table there, or pass --molecules or --data-root"
            )

    named = read_graph_set(values["molecules"], values["tu"], columns, features=values["features"])
    run = Run(values, "molecules", "python scripts/train_molecules.py")
    scaffolds = values["split"] == "scaffold" and source == "molecules"
    present(run, study_graphs(run, named, [Candidate(settings.conv, settings)], scaffolds))


if __name__ == "__main__":
    raise SystemExit(exit_status(main))
