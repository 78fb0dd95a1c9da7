"""`pgmzoo list`, which needs no torch."""

from argparse import Namespace
from typing import Any

from pgmzoo.cli.reports import report
from pgmzoo.zoo import catalogue


def list_zoo(options: Namespace) -> None:
    cards = [{"name": name, **card} for name, card in catalogue().items()]
    report(options, cards, "\n\n".join(map(_entry, cards)) or "The zoo is empty.")


def _entry(card: dict[str, Any]) -> str:
    score = card["score"]
    shown = f"{score['value']:.4g}"
    if score.get("kind", "exact") != "exact":
        shown = "{value:.2f} [{0:.2f}, {1:.2f}], {kind} by {method}".format(
            *score["interval"], **score
        )
    return (
        f"{card['name']}: {card['model']}\n  data:   {card['data']}\n  recipe: {card['recipe']}\n"
        f"  score:  {shown} ({score['of']})"
    )
