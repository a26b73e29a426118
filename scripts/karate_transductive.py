"""Zachary's karate club: from the two leaders' clubs alone, predict the club of the other 32 members."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pyg_course as pc
from pyg_course import plots, runs

CONFIG = Path(__file__).resolve().parents[1] / "configs" / "karate.yaml"
PICTURES = ("adjacency.png", "groups.png", "training.gif", "learning_curves.png")


@dataclass(frozen=True)
class Karate:
    """The labels.

    Args:
        four_groups: Train on PyG's four communities, with all 34 labels, and report training accuracy.
    """

    four_groups: bool = False


def main() -> None:
    karate, options, settings = runs.read_flags(__doc__, CONFIG, Karate, runs.RunOptions, pc.Settings)
    folder = runs.open_folder(
        "karate", "python scripts/karate_transductive.py", karate, options, settings, pictures=PICTURES
    )
    # Imported only now, so that --help does not wait for torch.
    from pyg_course.data.graphs import read_graph
    from pyg_course.data.karate import load_karate

    # Data: each member's features are a row of I, and only the rows in train_mask are learned from.
    data, target = load_karate(karate.four_groups)

    trials: list[runs.Trial] = []
    guesses = []

    def record_guess(model: Any) -> None:
        guesses.append(target.likeliest(pc.predict(model, data)))

    for seeded in options.seeded(settings):
        # Model: add conv=YourLayer, or put any module with forward(x, edge_index) here.
        model = pc.NodeModel(data.num_features, target, seeded)

        # Loader: 34 nodes need none, but --loader names one for `fit` to build.
        loader = None

        history = pc.fit(
            model,
            data,
            loader,
            settings=seeded,
            checkpoint=folder.checkpoint(settings.conv, seeded.seed),
            after_epoch=partial(record_guess, model) if options.plots and not trials else None,
        )
        scores = pc.evaluate(model, data)
        if "test" in scores:
            embedding = pc.predict(model, data, embeddings=True)
            scores["test"] |= pc.separation(embedding[data.test_mask], data.y[data.test_mask])
        trials.append(runs.Trial(seeded.seed, scores, model, history))

    graph = read_graph(data).named_classes(target)
    result = runs.network_result(graph, data, trials[0], runs.summarise(settings.conv, trials))
    runs.save(folder, result)

    # Pictures
    edges, labelled = data.edge_index.numpy(), data.train_mask.numpy()
    truth, *frames = (plots.class_names(target.classes or (), labels) for labels in (data.y, *guesses))
    scored, score = (
        (labelled, "training accuracy") if labelled.all() else (~labelled, "unlabelled nodes right")
    )
    folder.draw("adjacency.png", plots.adjacency_matrix, edges, data.num_nodes)
    folder.draw("groups.png", plots.groups, edges, truth, labelled)
    folder.draw("training.gif", plots.animation, edges, truth, frames, scored, score)
    runs.write_report(folder, result)


if __name__ == "__main__":
    raise SystemExit(runs.exit_status(main))
