"""Node names. A name is an opaque identifier: look up its group in the committee or the roster."""


def name_founding_aggregators(count: int) -> dict[str, int]:
    """Return the group of each founding aggregator by name, in committee order."""
    return {f"a{group}": group for group in range(1, count + 1)}


def name_worker(group: int, admission_number: int) -> str:
    """`admission_number` counts the workers admitted to `group`, from 1."""
    return f"w{group}.{admission_number}"


def get_founder_name(aggregator: str) -> str:
    """Return the name of the founding aggregator that `aggregator` is, or succeeds."""
    return aggregator.partition(".")[0]


def name_successor(predecessor: str) -> str:
    """Return the name of the aggregator that replaces `predecessor`: a2, then a2.2, then a2.3."""
    founder, _, generation = predecessor.partition(".")
    return f"{founder}.{int(generation or 1) + 1}"
