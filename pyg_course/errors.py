"""What the user is told is wrong."""

from collections.abc import Iterable


class InputError(ValueError):
    """A file or setting cannot be used. The message names the place, the cause and the remedy."""


class Worry(str):
    """A note that the report shows at its top, because it bears on whether to trust the result."""


def listed(values: Iterable[object], limit: int = 8) -> str:
    """The first values, for a message."""
    values = list(values)
    more = f" and {len(values) - limit:,} more" if len(values) > limit else ""
    return ", ".join(map(repr, values[:limit])) + more
