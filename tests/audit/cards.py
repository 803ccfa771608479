"""Scorecards with chosen figures."""

from protolens.audit.metrics.contest import Tally, summarise
from protolens.audit.metrics.intervals import mean_of
from protolens.schemas.audit import PrototypeScores, Scorecard, Settings


def card_of(gains, randomised=None, effort=1):
    """`gains` has each method's faithfulness on each photo. That of `random` is 0."""
    count, tallies = len(gains["prototype"]), {}
    for name, own in {**gains, "random": [0] * count}.items():
        tally = tallies[name] = Tally()
        for gain in own:
            tally.add(faithfulness=gain, deletion=0.5 - gain / 2, insertion=0.5 + gain / 2)
            tally.add(passes=1, seconds=1, cpu_seconds=1)
        for value in (randomised or {}).get(name, [0, 0.1] if randomised else []):
            tally.add(randomised=value, stability=0.9)
    methods = [summarise(name, each, tallies["random"]) for name, each in tallies.items()]
    parts = dict.fromkeys(("consistency", "stability", "purity", "distinctiveness"))
    changes = (f"{each}_change" for each in ("location", "activation", "rank", "accuracy"))
    return Scorecard(
        kind="tesnet",
        backbone="test_vit",
        split="test",
        photos=[f"{number}.png" for number in range(count)],
        settings=Settings(effort=effort),
        precision="float32",
        methods=sorted(methods, key=lambda each: -each.faithfulness.mean),
        refused={},
        prototypes=PrototypeScores(
            photos=count, classes=1, **parts, **dict.fromkeys(changes, mean_of([1.44] * count))
        ),
        notes=[],
    )
