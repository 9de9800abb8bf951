"""A run's losses, as lines of JSON and as a plot."""

import json
from pathlib import Path
from statistics import fmean

from matplotlib.figure import Figure

from amodal.files import replacing

LOG, PLOT = "losses.jsonl", "losses.png"
SCORE = "validation_AP"


class Log:
    """Each line has the means since the one before. Those after step `start` are dropped, as
    their steps will be taken again."""

    def __init__(self, folder: Path, start: int) -> None:
        self.folder = folder
        lines = (folder / LOG).read_text("utf-8").splitlines() if (folder / LOG).exists() else []
        self.entries = [entry for entry in map(json.loads, lines) if entry["step"] <= start]
        self.recent: list[dict[str, float]] = []

    def add(self, losses: dict[str, float]) -> None:
        self.recent.append(losses)

    def write(self, step: int, score: float | None) -> None:
        means = {name: round(fmean(r[name] for r in self.recent), 5) for name in self.recent[0]}
        self.entries.append({"step": step, **means} | ({} if score is None else {SCORE: score}))
        self.recent = []
        with replacing(self.folder / LOG) as partial:
            partial.write_text("".join(json.dumps(e) + "\n" for e in self.entries), "utf-8")

    def plot(self) -> None:
        names = dict.fromkeys(name for entry in self.entries for name in entry if name != "step")
        figure = Figure(figsize=(9, 7 if SCORE in names else 5), layout="constrained")
        axes = figure.subplots(1 + (SCORE in names), sharex=True, squeeze=False)[:, 0]
        for name in names:
            steps, values = zip(
                *((e["step"], e[name]) for e in self.entries if name in e), strict=True
            )
            axes[int(name == SCORE)].plot(steps, values, ".-", label=name)
        axes[0].set(yscale="log", ylabel="loss")
        axes[-1].set(xlabel="step")
        for panel in axes if names else ():
            panel.legend(loc="upper left", bbox_to_anchor=(1, 1))
        with replacing(self.folder / PLOT) as partial:
            figure.savefig(partial, dpi=100)
