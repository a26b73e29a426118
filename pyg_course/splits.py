"""The three parts of labelled data: their numbers in an array, their names in scores, and PyG's masks."""

TRAIN, VALIDATION, TEST = 0, 1, 2
MASKS = {"train": "train_mask", "validation": "val_mask", "test": "test_mask"}
LINK_SHARES = 0.05, 0.1  # of the edges, for validation and for the test


def held_out_share(labels: int) -> float:
    """For validation, and as much again for the test."""
    return 0.1 if labels >= 1000 else 0.2
