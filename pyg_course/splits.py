"""The three parts of labelled data: their numbers in an array, their names in scores, and PyG's masks."""

TRAIN, VALIDATION, TEST = 0, 1, 2
MASKS = {"train": "train_mask", "validation": "val_mask", "test": "test_mask"}
