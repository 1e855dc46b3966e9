"""Runs cells in this process or as Ray tasks, and yields each outcome as soon as it is known."""

import itertools
import logging
import os
import socket
import sys
import traceback
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import urlsplit

from flwr_fsm.data.datasets import Dataset
from flwr_fsm.errors import FsmError, InputError
from flwr_fsm.experiment.choices import Choice
from flwr_fsm.experiment.engines import import_ray, ray_session
from flwr_fsm.experiment.runs.cell import Cell
from flwr_fsm.experiment.runs.measure import Measured, run_cell
from flwr_fsm.experiment.runs.problem import Problem, build_problem
from flwr_fsm.temporary import environment

CONNECT_SECONDS = 10
INSTALLED = ("flwr_fsm", "flwr_datasets")
"""Packages that a node has, and that do not travel with the tasks."""

Outcomes: TypeAlias = Generator[tuple[Cell, Measured | str], None, None]
"""Each cell with its run, or with the message of its failure."""


def run_here(cells: Sequence[Cell], datasets: Mapping[Choice, Dataset]) -> Outcomes:
    """Run the cells one after another, with one problem in memory at a time."""
    for group in _by_problem(cells):
        problem = _try_problem(datasets[group[0].dataset], group)
        for cell in group:
            yield cell, _try_cell(cell, problem)
        del problem


def run_on_ray(
    cells: Sequence[Cell],
    datasets: Mapping[Choice, Dataset],
    workers: int | None = None,
    address: str | None = None,
) -> Outcomes:
    """Run the cells as Ray tasks, at most `workers` at a time: by default, one for each CPU.

    A problem is built once, and its cells read it from the object store. The datasets and the
    user's modules travel with the tasks, so a node needs only flwr-fsm itself.
    """
    with _connected(address) as ray, _shipping_user_code(cells):
        stored = {name: ray.put(replace(data, images=None)) for name, data in datasets.items()}
        build, run = map(ray.remote(max_retries=1), (_try_problem, _try_cell))

        def submit() -> Iterator[tuple[Any, Cell]]:
            for group in _by_problem(cells):
                problem = build.remote(stored[group[0].dataset], group)
                for cell in group:
                    yield run.remote(cell, problem), cell

        tasks = submit()
        running: dict[Any, Cell] = {}
        while True:
            # One spare task keeps the CPUs busy, and lets a cluster that can grow see demand.
            limit = workers or int(ray.cluster_resources().get("CPU", 0)) + 1
            running.update(itertools.islice(tasks, max(0, limit - len(running))))
            if not running:
                return
            (done,), _ = ray.wait(list(running))
            try:
                outcome = ray.get(done)
            except ray.exceptions.RayError as error:
                outcome = " ".join(f"{type(error).__name__}: {error}".split())
            yield running.pop(done), outcome


def _by_problem(cells: Sequence[Cell]) -> Iterator[list[Cell]]:
    return (list(group) for _, group in itertools.groupby(cells, lambda cell: cell.problem))


def _try_problem(dataset: Dataset, cells: list[Cell]) -> Problem | str:
    try:
        return build_problem(dataset, cells)
    except Exception as error:
        return _message(error)


def _try_cell(cell: Cell, problem: Problem | str) -> Measured | str:
    try:
        return problem if isinstance(problem, str) else run_cell(cell, problem)
    except Exception as error:
        return _message(error)


def _message(error: Exception) -> str:
    """Describe a failure on one line. An unexpected one says where it was raised."""
    text = f"{type(error).__name__}: {error}"
    if not isinstance(error, FsmError):
        frame = traceback.extract_tb(error.__traceback__)[-1]
        text += f" ({Path(frame.filename).name}, line {frame.lineno})"
    return " ".join(text.split())


@contextmanager
def _connected(address: str | None) -> Iterator[Any]:
    if address is None:
        with ray_session() as session:
            yield session
        return
    # `ray_session` keeps this process on loopback, where a cluster's nodes could not reach it.
    with environment({"RAY_USAGE_STATS_ENABLED": "0"} | os.environ):
        ray = import_ray()
        try:
            head = urlsplit(f"//{address.removeprefix('ray://')}")
            if head.port:  # Ray itself would keep trying for over ten minutes.
                socket.create_connection((head.hostname, head.port), CONNECT_SECONDS).close()
            connection: Any = ray.init(address, logging_level=logging.ERROR)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot reach a Ray cluster at {address}: {error}") from error
        with connection:
            yield ray


@contextmanager
def _shipping_user_code(cells: Sequence[Cell]) -> Iterator[None]:
    from ray import cloudpickle

    choices = {
        choice
        for cell in cells
        for choice in (cell.dataset, cell.strategy, cell.attack, cell.alpha)
    }
    names = {choice.module for choice in choices if isinstance(choice, Choice) and choice.module}
    with ExitStack() as stack:
        for module in (sys.modules[name] for name in names if name.split(".")[0] not in INSTALLED):
            cloudpickle.register_pickle_by_value(module)  # type: ignore[no-untyped-call]
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        yield
