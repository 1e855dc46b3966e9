"""Prints and saves the results of a valuation study."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import rc_context

from flwr_fsm.experiment.report.charts import STYLE
from flwr_fsm.experiment.report.tables import means, with_interval
from flwr_fsm.experiment.valuation.charts import draw
from flwr_fsm.experiment.valuation.study import FORMAT, Outcome, Study, measure_table, value_table
from flwr_fsm.experiment.valuation.trial import TRUTH, Trial
from flwr_fsm.storage import atomic_write
from flwr_fsm.wire import printable

_KEYS = ["case", "estimator"]
_NOTES = {
    "±": "± one standard error.",
    TRUTH: "The truth is what a server would find if it saw everything in every round.",
}


def as_text(study: Study, outcomes: list[Outcome]) -> str:
    """Return each client's value for a single run, and each measure's mean for several."""
    if len(outcomes) == 1:
        values = _clients(outcomes[0].trial)
        notes = [note for mark, note in _NOTES.items() if mark in values.to_string()]
        return "\n\n".join([printable(study.title), values.to_string(), " ".join(notes)]).rstrip()
    summary, blocks = _summary(outcomes), [printable(study.title)]
    for case, rows in summary.groupby("case", sort=False):
        table = pd.DataFrame(index=list(rows["estimator"]))
        for name in (name for name in rows if f"{name}_ci" in rows and rows[name].notna().any()):
            pairs = zip(rows[name], rows[f"{name}_ci"], strict=True)
            table[name] = [with_interval(mean, half, digits=3) for mean, half in pairs]
        heading = f"{case}: means of {rows['seeds'].max()} seeds, with 95% intervals"
        blocks.append(heading if table.empty else f"{heading}\n{table.to_string()}")
    return "\n\n".join(blocks)


def as_json(study: Study, outcomes: list[Outcome]) -> str:
    """Return the settings, the means and every value, as one JSON object."""

    def records(table: pd.DataFrame) -> Any:
        return json.loads(table.to_json(orient="records"))

    cases = {case.name: vars(case.setup) for case in study.cases}
    document = {"version": FORMAT, "title": study.title, "cases": cases}
    tables = {"summary": records(_summary(outcomes)), "values": records(value_table(outcomes))}
    return json.dumps(document | tables)


def save(study: Study, outcomes: list[Outcome], folder: Path, stem: str) -> list[Path]:
    """Write the results as JSON, the values as CSV and the figure, and return their paths."""
    paths = [folder / f"{stem}.{suffix}" for suffix in ("json", "csv", "png")]
    texts = (as_json(study, outcomes), value_table(outcomes).to_csv(index=False))
    for path, text in zip(paths, texts, strict=False):
        with atomic_write(path, shared=True) as file:
            file.write(text.encode())
    with rc_context(STYLE), atomic_write(paths[-1], shared=True) as file:
        draw(study, outcomes).savefig(file, format="png", dpi=130)
    return paths


def _summary(outcomes: list[Outcome]) -> pd.DataFrame:
    table = measure_table(outcomes)
    return means(table, _KEYS, [str(name) for name in table.drop(columns=[*_KEYS, "seed"])])


def _clients(trial: Trial) -> pd.DataFrame:
    first = next(iter(trial.valuations.values()))
    table = pd.DataFrame({"role": trial.roles, "replies": first.replies})
    for name, valuation in trial.valuations.items():
        errors = valuation.stderr if np.nansum(valuation.stderr) and name != TRUTH else None
        table[name] = [
            "unvalued"
            if np.isnan(value)
            else with_interval(value, np.nan if errors is None else errors[client], digits=4)
            for client, value in enumerate(valuation.values)
        ]
    return table.rename_axis(columns="client")
