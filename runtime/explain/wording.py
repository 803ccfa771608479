"""How every kind writes names and numbers."""

from decimal import Decimal

from protolens.schemas.reasoning import Prototype
from protolens.schemas.reply import PrototypeRef

_PLACES, _MOST_PLACES = 2, 12


class Names:
    """Users' names as they gave them. A surface that cannot show some of them overrides these."""

    def label(self, label: str) -> str:
        return label

    def given(self, name: str | None) -> str | None:
        return name

    def prototype(self, prototype: Prototype | PrototypeRef) -> tuple[str, str]:
        """Its title and, if that is a name, which patch it is."""
        which = f"patch {prototype.id} of {self.label(prototype.label)}"
        if name := self.given(prototype.name):
            return name, which
        if suggested := self.given(prototype.suggested_name):
            return f'"{suggested}" (model-written)', which
        return f"P{which[1:]}", ""


AS_GIVEN = Names()


def describe(prototype: Prototype | PrototypeRef) -> str:
    """A prototype's name within a sentence."""
    return prototype.name or f"patch {prototype.id} of {prototype.label}"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def percent(share: float) -> str:
    """Rounding must not claim certainty."""
    return "> 99%" if share > 0.99 else "< 1%" if share < 0.01 else f"{share:.0%}"


def shown(value: float, places: int = _PLACES) -> Decimal:
    """The number that a reader sees. Sums and differences of these are exact."""
    return Decimal(f"{value:z.{places}f}")


def told_apart(one: float, other: float) -> tuple[Decimal, Decimal]:
    """Both, with as many decimals as it takes to show that they differ."""
    places = range(_PLACES, _MOST_PLACES + 1)
    enough = next((each for each in places if shown(one, each) != shown(other, each)), _PLACES)
    return shown(one, enough), shown(other, enough)
