"""A valuation study: its file, its runs, and its tables."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import pandas as pd

from flwr_fsm.errors import InputError, check_word
from flwr_fsm.experiment.choices import Choice
from flwr_fsm.experiment.settings import (
    Seed,
    between,
    checked,
    checked_table,
    listed,
    named,
    naming,
    read_file,
    sections,
)
from flwr_fsm.experiment.valuation.selection import SelectionSetup
from flwr_fsm.experiment.valuation.training import Training
from flwr_fsm.experiment.valuation.trial import Setup, Trial
from flwr_fsm.experiment.valuation.vertical import Vertical

FORMAT = 1
MAX_CASES, MAX_SEEDS = 24, 10_000
FIGURES = {"values": "", "twins": "twins", "spectrum": "spectrum", "accuracy": "truth"}
"""Each figure, with the setting that it needs."""
KINDS: dict[str, tuple[type[Setup], str]] = {
    "training": (Training, "predicted"),
    "vertical": (Vertical, "low-rank"),
    "selection": (SelectionSetup, "recount"),
}
"""Each kind of run, with its default estimator."""

_CASE_KEYS = ("estimators", "seeds", "first_seed")
_FILE_KEYS = ("version", "title", "kind", "figure", "case")


class Case(NamedTuple):
    name: str
    setup: Setup
    estimators: list[Choice]
    seeds: range


class Outcome(NamedTuple):
    case: str
    seed: int
    trial: Trial


@dataclass(frozen=True)
class Study:
    title: str
    figure: str
    cases: list[Case]

    def run(self, data_dir: Path | None, advance: Callable[[], None]) -> list[Outcome]:
        """Run every case once before any twice, so that a missing dataset shows at once."""
        jobs = [(case, seed) for case in self.cases for seed in case.seeds]
        trials = {}
        for case, seed in sorted(jobs, key=lambda job: job[1] != job[0].seeds[0]):
            trials[case.name, seed] = case.setup.run(case.estimators, seed, data_dir)
            advance()
        return [Outcome(case.name, seed, trials[case.name, seed]) for case, seed in jobs]


def read_study(path: Path, changes: Mapping[str, Any] | None = None) -> Study:
    """Return the study that the TOML file `path` describes, with `changes` to every case."""
    with naming(str(path)):
        _, file = read_file(path)
        return make_study({"title": path.stem} | file, changes)


def make_study(file: Mapping[str, Any], changes: Mapping[str, Any] | None = None) -> Study:
    """Check a study's settings. Those of a ``case`` table override the shared ones."""
    kind, figure = file.get("kind", "training"), file.get("figure", "values")
    check_word("kind", kind, KINDS)
    check_word("figure", figure, FIGURES)
    keys = [*(field.name for field in fields(KINDS[kind][0])), *_CASE_KEYS]
    checked_table(dict(file), [*keys, *_FILE_KEYS])
    replaced = checked_table(changes or {}, keys)
    if "alpha" in replaced and "partition" in keys:  # No other partition would heed it.
        replaced = {"partition": "dirichlet"} | replaced

    def build(name: str, settings: dict[str, Any]) -> Case:
        case = _case(name, kind, settings | replaced)
        _check_figure(figure, case.setup)
        return case

    cases = sections(file, "case", build, inherited=keys, lone={kind: {}})
    if len(cases) > MAX_CASES:
        raise InputError(f"it has {len(cases)} cases; the limit is {MAX_CASES}")
    return Study(str(file.get("title", "")), figure, cases)


def value_table(outcomes: list[Outcome]) -> pd.DataFrame:
    """Return one row for each client under each estimator, in each run."""
    return pd.DataFrame(
        {
            **keys,
            "client": client,
            "role": role,
            "value": value,
            "stderr": error,
            "replies": replies,
        }
        for keys, trial in _each_valuation(outcomes)
        for valuation in [trial.valuations[keys["estimator"]]]
        for client, (role, value, error, replies) in enumerate(
            zip(trial.roles, valuation.values, valuation.stderr, valuation.replies, strict=True)
        )
    )


def measure_table(outcomes: list[Outcome]) -> pd.DataFrame:
    """Return one row for each estimator in each run."""
    rows = [keys | trial.measures(keys["estimator"]) for keys, trial in _each_valuation(outcomes)]
    return pd.DataFrame(rows)


def _each_valuation(outcomes: list[Outcome]) -> Iterator[tuple[dict[str, Any], Trial]]:
    for case, seed, trial in outcomes:
        for estimator in trial.valuations:
            yield {"case": case, "estimator": estimator, "seed": seed}, trial


def _case(name: str, kind: str, table: dict[str, Any]) -> Case:
    if not re.fullmatch(r"\w[\w ,.%-]{0,59}", name):
        raise InputError("a case's name takes at most 60 letters, digits, spaces and , . % -")
    count = checked("seeds", Annotated[int, between(1, MAX_SEEDS)], table.get("seeds", 1))
    first = checked("first_seed", Seed, table.get("first_seed", 0))
    make, default = KINDS[kind]
    setup = make(**{key: value for key, value in table.items() if key not in _CASE_KEYS})
    entries = listed("estimators", table.get("estimators", default))
    estimators = [setup.estimator(*named("estimators", entry)) for entry in entries]
    for estimator in estimators:
        estimator()  # Refuses a bad option now.
    return Case(name, setup, estimators, range(first, first + count))


def _check_figure(figure: str, setup: Setup) -> None:
    needed = FIGURES[figure]
    if needed and not getattr(setup, needed, False):
        raise InputError(f"the {figure} figure needs {needed} = true")
