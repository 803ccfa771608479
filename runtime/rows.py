"""A reply as one row of a table."""

from protolens.schemas.reply import Reply


def reply_header(alternatives: int) -> list[str]:
    others = (
        name
        for number in range(1, alternatives + 1)
        for name in (f"alternative_{number}", f"alternative_{number}_probability")
    )
    return ["label", "probability", "review", "familiar", *others, "summary"]


def reply_row(reply: Reply, alternatives: int) -> list[object]:
    """For a reply that lists that many alternatives."""
    others = [cell for each in reply.alternatives for cell in (each.label, each.probability)]
    assert len(others) == 2 * alternatives
    return [reply.label, reply.probability, reply.review, reply.familiar, *others, reply.summary]
