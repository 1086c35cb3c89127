"""A comparison as tables, the same in the terminal and in the report."""

from dataclasses import asdict, dataclass
from typing import Any

from semtemp._util.intervals import Estimate
from semtemp.analysis.sweep.objective import Comparison, Lead


@dataclass(frozen=True)
class Row:
    """A family's pick, on the held-out half."""

    family: str
    candidate: int
    meets_floor: bool
    figures: dict[str, Estimate | None]
    over_plain: Lead | None


class Summary:
    def __init__(self, comparison: Comparison) -> None:
        self.comparison, self.grid, self.goal = comparison, comparison.grid, comparison.goal
        self.rows = [self._row(family, pick) for family, pick in comparison.picks.items()]
        leader = comparison.leader
        controls = comparison.of_kind("control") if self.grid[leader].kind == "semantic" else []
        self.over_rivals = [comparison.lead(leader, family) for family in comparison.rivals]
        self.over_controls = [comparison.lead(leader, f) for f in controls if f not in comparison.rivals]

    @property
    def significant(self) -> bool:
        return all(lead.outcome == "better" for lead in self.over_rivals)

    def table(self, measures: list[str]) -> tuple[list[str], list[list[str]]]:
        """Headings and rows."""
        return ["family", "best setting", *measures, "lead over a plain family"], [
            [
                row.family,
                self.grid[row.candidate].label + ("" if row.meets_floor else " (misses the floor)"),
                *(show(row.figures[name]) for name in measures),
                f"{show_lead(row.over_plain)} over {row.over_plain.family}" if row.over_plain else "",
            ]
            for row in self.rows
        ]

    def record(self, row: Row) -> dict[str, Any]:
        return {
            **self.grid[row.candidate].as_json(),
            "meets_floor": row.meets_floor,
            "measures": {name: asdict(figure) for name, figure in row.figures.items() if figure},
            "over_plain": lead_record(row.over_plain) if row.over_plain else None,
        }

    def outcome(self) -> dict[str, Any]:
        comparison = self.comparison
        return {
            "goal": asdict(self.goal) | {"floor": comparison.floor},
            "leader": self.grid[comparison.leader].as_json(),
            "leads": [lead_record(lead) for lead in self.over_rivals + self.over_controls],
            "significant": self.significant,
            "winner": self.grid[comparison.winner].as_json(),
        }

    def _row(self, family: str, pick: int) -> Row:
        comparison, rival = self.comparison, self.comparison.best_plain(pick)
        figures = {name: comparison.figure(name, pick) for name in comparison.tuning}
        lead = None if rival is None else comparison.lead(pick, rival)
        return Row(family, pick, comparison.meets_floor(pick), figures, lead)


def lead_record(lead: Lead) -> dict[str, Any]:
    return asdict(lead) | {"outcome": lead.outcome}


def show(figure: Estimate | None, style: str = ".3g") -> str:
    if figure is None:
        return ""
    value, low, high = (format(number, style) for number in (figure.value, figure.low, figure.high))
    return value if low == high else f"{value} ({low} to {high})"


def show_lead(lead: Lead) -> str:
    return (show(lead.relative, "+.0%") or show(lead.difference, "+.2g")) + ("" if lead.matched else "*")
