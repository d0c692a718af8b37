"""Scores of a data set."""

from dataclasses import dataclass

Scores = dict[str, float]  # by metric; percentages, but for counts


@dataclass(frozen=True)
class Report:
    sequences: dict[str, Scores]
    pooled: Scores

    def table(self) -> str:
        rows = [*self.sequences.items(), ("pooled", self.pooled)]
        width = max(len(name) for name in ("sequence", *self.sequences))
        lines = ["sequence".ljust(width) + "".join(f"{metric:>9}" for metric in self.pooled)]
        for name, scores in rows:
            cells = (f"{n:9}" if isinstance(n, int) else f"{n:9.1f}" for n in scores.values())
            lines.append(name.ljust(width) + "".join(cells))
        return "\n".join(lines)
