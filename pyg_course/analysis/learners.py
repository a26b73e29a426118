"""Learning one target from a table of numbers. What is learned is a few tensors."""

import math
import warnings
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from pyg_course import Target
from pyg_course.models.trees import Tree, Trees

Learned = dict[str, Tensor]
_PENALTIES = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
_CROSS_VALIDATED_ROWS = 1500
_CELLS_A_THREAD = 200_000


class Table(NamedTuple):
    """Smooth columns, then `rough` ones that suit trees only, then blocks of `counts` of rare patterns."""

    x: Tensor
    rough: int = 0
    counts: tuple[int, ...] = ()

    @property
    def smooth_width(self) -> int:
        return self.x.size(1) - self.rough - sum(self.counts)

    @property
    def for_trees(self) -> Tensor:
        """With the first block of counts folded in half. More of them would crowd out the other columns."""
        if not self.counts:
            return self.x
        start = self.x.size(1) - sum(self.counts)
        folded = self.x[:, start : start + self.counts[0]].unflatten(1, (2, -1)).sum(1)
        return torch.cat([self.x[:, :start], folded], dim=1)


class Examples(NamedTuple):
    table: Table
    target: Target
    y: Tensor
    train: Tensor  # row numbers
    validation: Tensor  # none in a refit, which takes its settings from the first fit


class Learner(ABC):
    @abstractmethod
    def fit(self, examples: Examples, seed: int, effort: float, earlier: Learned | None) -> Learned:
        """`effort` is this target's share of the work."""

    @abstractmethod
    def predict(self, learned: Learned, table: Table, target: Target) -> Tensor: ...


class Boosted(Learner):
    """Gradient-boosted trees, for as many rounds as help on the validation rows."""

    def fit(self, examples: Examples, seed: int, effort: float, earlier: Learned | None) -> Learned:
        from sklearn import ensemble

        x, (_, target, y, train, validation) = examples.table.for_trees, examples
        seen = y[train].unique()
        if len(seen) < 2:
            return Forest().fit(examples, seed, effort, None) | {"is_forest": torch.tensor(True)}
        each = len(seen) if target.classes and len(seen) > 2 else 1  # trees a round
        most = int(np.clip(min(900, 3e9 / (len(train) * x.size(1))) * effort / each, 30, 500))
        validation = validation[torch.isin(y[validation], seen)] if target.classes else validation
        kind = (
            ensemble.HistGradientBoostingClassifier
            if target.classes
            else ensemble.HistGradientBoostingRegressor
        )
        model = kind(
            learning_rate=float(np.clip(12 / most, 0.06, 0.2)),
            max_iter=int(earlier["rounds"])
            if earlier and "rounds" in earlier
            else most
            if len(validation)
            else min(most, 100),
            max_leaf_nodes=int(np.clip(len(train) ** 0.5 / 5, 4, 31)),
            min_samples_leaf=int(np.clip(len(train) // 20, 1, 20)),
            l2_regularization=3.0,
            max_features=0.2,
            max_bins=63,
            early_stopping=bool(len(validation)),
            n_iter_no_change=20,
            tol=0.0,
            random_state=seed,
        )
        scale = 1.0 if target.classes else float(y[train].double().std())
        held = (
            {"X_val": x[validation].numpy(), "y_val": y[validation].numpy() / scale}
            if len(validation)
            else {}
        )
        # Its threads meet at every split. On a small table they gain nothing, and on a busy machine they stall.
        with threadpool_limits(
            min(torch.get_num_threads(), 1 + len(train) * x.size(1) // _CELLS_A_THREAD), "openmp"
        ):
            model.fit(x[train].numpy(), y[train].numpy() / scale, **held)
        rounds = max(10, int(np.argmax(model.validation_score_))) if held else model.n_iter_
        # The outputs are logits, one for each class; of two, the first stays at 0.
        columns = (seen.long() if each > 1 else seen[1:].long()).tolist() if target.classes else [0]
        offset = np.full(len(target.classes or "1"), -15.0)
        offset[int(seen[0]) if target.classes else 0] = 0
        offset[columns] = model._baseline_prediction.ravel() * scale
        trees = (
            _boosted_tree(predictor.nodes, scale, column)
            for predictors in model._predictors[:rounds]
            for predictor, column in zip(predictors, columns, strict=True)
        )
        return Trees.of(trees, offset)._asdict() | {"rounds": torch.tensor(rounds * 1.15).ceil()}

    def predict(self, learned: Learned, table: Table, target: Target) -> Tensor:
        if "is_forest" in learned:
            return Forest().predict(learned, table, target)
        out = _trees(learned)(table.for_trees)
        return out.softmax(1)[:, -target.width :] if target.classes else out


def _boosted_tree(nodes: Any, scale: float, column: int) -> Tree:
    children = np.column_stack([nodes["left"], nodes["right"]])
    values = nodes["value"][:, None] * scale
    return Tree(nodes["is_leaf"] > 0, nodes["feature_idx"], nodes["num_threshold"], children, values, column)


class Forest(Learner):
    """Extremely randomised trees."""

    def fit(self, examples: Examples, seed: int, effort: float, earlier: Learned | None) -> Learned:
        x, (_, target, y, train, _) = examples.table.for_trees, examples
        forest = _forest(x[train], target, y[train], seed, 2e8 * effort, 200)
        columns = forest.classes_.astype(int) if target.classes else [0]

        def converted(tree: Any) -> Tree:
            values = np.zeros((tree.node_count, len(target.classes or "1")), np.float32)
            values[:, columns] = tree.value[:, 0] * _unit(target, y[train]) / len(forest)
            children = np.column_stack([tree.children_left, tree.children_right])
            return Tree(
                children[:, 0] < 0, tree.feature, tree.threshold, children, values[:, -target.width :]
            )

        return Trees.of((converted(each.tree_) for each in forest), np.zeros(target.width))._asdict()

    def predict(self, learned: Learned, table: Table, target: Target) -> Tensor:
        out = _trees(learned)(table.for_trees)
        return out.clamp(0, 1) if target.classes else out


def _forest(x: Tensor, target: Target, y: Tensor, seed: int, work: float, most: int) -> Any:
    """`work` counts the cells that the trees' roots look at."""
    from sklearn import ensemble

    rows, columns = x.shape
    tried = max(1, round(2 * columns**0.5 if target.classes else min(0.3 * columns, 6 * columns**0.5)))
    sampled = min(rows, 30_000)
    kind = ensemble.ExtraTreesClassifier if target.classes else ensemble.ExtraTreesRegressor
    forest = kind(
        int(np.clip(work / 8 / (sampled * tried), 24, most)),
        max_features=min(tried, columns),
        min_samples_leaf=int(
            np.clip(sampled * target.width // 8000 + 1 + (rows > 2500), 1, max(4, target.width // 4))
        ),
        n_jobs=torch.get_num_threads(),
        random_state=seed,
        **({"bootstrap": True, "max_samples": sampled} if sampled < rows else {}),
    )
    with warnings.catch_warnings(
        action="ignore", category=UserWarning
    ):  # that many classes look like numbers
        return forest.fit(np.asfortranarray(x.numpy()), y.double().numpy() / _unit(target, y))


def _unit(target: Target, y: Tensor) -> float:
    """scikit-learn splits no node whose variance is under 1e-16. Dividing by a power of two loses nothing."""
    return 1.0 if target.classes else 2.0 ** math.frexp(float(y.double().std(correction=0)))[1]


def forest_use(x: Tensor, target: Target, y: Tensor, seed: int, work: float) -> np.ndarray:
    """Each column's share in a small forest's splits."""
    return _forest(x, target, y, seed, work, 40).feature_importances_


def _trees(learned: Learned) -> Trees:
    return Trees(*(learned[name] for name in Trees._fields))


class KernelRidge(Learner):
    """Ridge regression on similarities to the training rows: Gaussian and linear ones on the columns, scaled
    by how much a small forest uses each, and Tanimoto's on the counts. Its time is cubic in the rows.
    """

    def fit(self, examples: Examples, seed: int, effort: float, earlier: Learned | None) -> Learned:
        table, target, y, train, validation = examples
        smooth = table.x[train, : table.smooth_width]
        if earlier is None:
            use = torch.from_numpy(forest_use(smooth, target, y[train], seed, 3e7 * effort))
            scale = ((use + 0.3 / len(use)) / 1.3).sqrt().float() / smooth.std(0, correction=0).clamp(
                min=1e-3
            )
            learned = {
                "centre": smooth.mean(0),
                "scale": scale,
                "limit": 5 * scale * smooth.std(0, correction=0),
            }
        else:
            learned = {name: earlier[name] for name in ("centre", "scale", "limit", "penalty")}
        points, counts = self._points(learned, table, train)
        learned |= {"points": points, "counts": counts.to(torch.uint8)}
        goal = y[:, None] == torch.arange(len(target.classes)) if target.classes else y[:, None]
        goal = goal.double()
        learned["mean"] = goal[train].mean(0)
        similar, held = (self._similarities(learned, table, rows).double() for rows in (train, validation))

        def solved(penalty: float) -> tuple[float, float, Tensor]:
            factor = torch.linalg.cholesky(similar + penalty * torch.eye(len(train), dtype=torch.float64))
            weights = torch.cholesky_solve(goal[train] - learned["mean"], factor)
            error = (held @ weights + learned["mean"] - goal[validation]).square().sum()
            if earlier is None and len(train) <= _CROSS_VALIDATED_ROWS:  # each row, left out in turn
                error += (weights / torch.cholesky_inverse(factor).diag()[:, None]).square().sum()
            return float(error), penalty, weights

        _, penalty, weights = min(map(solved, _PENALTIES if earlier is None else [float(earlier["penalty"])]))
        return learned | {"penalty": torch.tensor(penalty), "weights": weights}

    def predict(self, learned: Learned, table: Table, target: Target) -> Tensor:
        blocks = torch.arange(len(table.x)).split(4096)
        out = torch.cat(
            [self._similarities(learned, table, rows).double() @ learned["weights"] for rows in blocks]
        )
        out = (out + learned["mean"]).float()
        return (3 * out).softmax(1)[:, -target.width :] if target.classes else out

    def _points(self, learned: Learned, table: Table, rows: Tensor) -> tuple[Tensor, Tensor]:
        x, width = table.x[rows], len(learned["centre"])
        points = ((x[:, :width] - learned["centre"]) * learned["scale"]).clamp(
            -learned["limit"], learned["limit"]
        )
        return points, x[:, x.size(1) - sum(table.counts) :].clamp(max=255)

    def _similarities(self, learned: Learned, table: Table, rows: Tensor) -> Tensor:
        (a, counts), b = self._points(learned, table, rows), learned["points"]
        product = a @ b.t()
        distances = (a.square().sum(1, keepdim=True) + b.square().sum(1)).sub_(product, alpha=2).clamp_(min=0)
        similar = distances.mul_(-0.35).exp_().add_(product, alpha=0.1)
        for new, known in zip(
            counts.split(table.counts or 1, 1), learned["counts"].split(table.counts or 1, 1), strict=True
        ):
            a, b = new.sqrt(), known.float().sqrt()
            shared = a @ b.t()
            similar += shared / (a.square().sum(1, keepdim=True) + b.square().sum(1) - shared).clamp(min=1)
        return similar
