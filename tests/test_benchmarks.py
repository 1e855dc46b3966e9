import sys
from importlib import import_module
from types import SimpleNamespace

import pytest

from benchmarks import harness, report
from benchmarks.__main__ import names


@pytest.mark.parametrize("name", names())
def test_every_benchmark_imports_and_has_a_heading(name):
    module = import_module(f"benchmarks.{name}")
    assert module.__doc__ and callable(module.run)


def measure(monkeypatch, run):
    monkeypatch.setitem(sys.modules, "benchmarks.x", SimpleNamespace(__doc__="Title.", run=run))
    return report.measure("x")


def test_a_missed_target_is_shown_and_fails(monkeypatch):
    outcome = measure(monkeypatch, lambda: [harness.faster("Work", 0.5, "NumPy", 2, target=5)])
    assert "| Work | 500 ms | NumPy: 2 s | 4.0× faster | ≥ 5×: **missed** |" in outcome.text
    assert "| Work | 500 ms | NumPy: 2 s | 4.0× faster |\n" in outcome.for_docs
    assert outcome.failed and outcome.complete


def test_a_skipped_or_broken_benchmark_may_not_replace_figures(monkeypatch):
    skipped = measure(monkeypatch, lambda: harness.data_path("no such folder"))
    broken = measure(monkeypatch, lambda: 1 / 0)
    assert (skipped[2:], broken[2:]) == ((False, False), (False, True))


def test_new_figures_replace_only_their_section():
    old, new, other = (
        report.section(name, "Title.\n\nMethod.\n", [harness.Row("Work", figure)])
        for name, figure in [("a", "1 s"), ("a", "2 s"), ("b", "3 s")]
    )
    page = report.replace_section(f"{old}\n## Next\n\n{report.END}", "b", other)
    assert report.replace_section(page, "a", new) == f"{new}\n## Next\n\n{other}\n{report.END}"
