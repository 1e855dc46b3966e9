"""The budget on a site's disk: what is free, what is charged, and what cannot reset it."""

import multiprocessing
import os
import shutil
import signal
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest

from flwr_fsm import load_catalogue
from flwr_fsm.clients.node_config import account
from flwr_fsm.clients.site import SiteError
from flwr_fsm.errors import RefusalError
from flwr_fsm.privacy import ledger as ledger_module
from flwr_fsm.privacy.ledger import DisclosureLedger
from tests.privacy.asking import APPS, EXACT, ITEMS, RECORDS, ask, census, send, site_config

FAINT = 2.0**-12
"""Noise so loud that two draws of four counts never agree."""
forking = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


def spent(config):
    return [each.epsilon for each in DisclosureLedger(config).answers(account(config))]


def shifted(by):
    return load_catalogue(ITEMS + by, metric="euclidean")


@pytest.mark.parametrize("app", APPS)
def test_the_same_question_gets_the_same_answer_free(tmp_path, app):
    config = site_config(tmp_path, epsilon=FAINT)
    first = ask(config, census(FAINT), APPS[app])
    again = ask(config | {"fsm-allow": "counts"}, census(FAINT), APPS[app], run=8, seed=9)
    assert again.tolist() == first.tolist() and spent(config) == [FAINT]
    log = DisclosureLedger(config).disclosures()
    assert [(e.run, e.kind, e.numbers, e.epsilon, e.repeated) for e in log] == [
        ("7", "counts", 4, FAINT, False),
        ("8", "counts", 4, FAINT, True),
    ]


def test_a_reply_does_not_show_that_the_records_have_changed(tmp_path, caplog):
    first = ask(site_config(tmp_path, epsilon=1), census(FAINT))
    assert "has changed" not in caplog.text
    config = site_config(tmp_path, RECORDS[1:], epsilon=1)
    assert ask(config, census(FAINT)).tolist() == first.tolist()
    assert "has changed" in caplog.text


def test_another_question_is_answered_anew_and_charged(tmp_path):
    config = site_config(tmp_path, RECORDS.assign(unit=1), epsilon=4 * EXACT)
    swapped = load_catalogue(ITEMS.set_axis(["y", "x"], axis=1), metric="euclidean")
    assert swapped.fingerprint == shifted(0).fingerprint
    answers = [
        ask(config, census(EXACT)),
        ask(config, census(EXACT), catalogue=swapped),
        ask(config, census(EXACT), catalogue=load_catalogue(ITEMS[::-1].reset_index(drop=True))),
        ask(config | {"fsm-unit-column": "unit"}, census(EXACT)),
    ]
    expected = [[3, 1, 0, 1], [3, 0, 1, 1], [1, 0, 1, 3], [0.6, 0.2, 0, 0.2]]
    assert [each.round(1).tolist() for each in answers] == expected
    with pytest.raises(RefusalError, match=r"0 of its 40000 is left.*fsm-epsilon"):
        ask(config, census(1.0))


def test_nothing_resets_the_budget(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setenv("FLWR_FSM_CACHE", str(tmp_path / "cache"))
    config = site_config(tmp_path, epsilon=1, name="north")
    del config["fsm-ledger"]
    ask(config, census(0.75))
    assert not DisclosureLedger(config).path.stat().st_mode & 0o077

    def move(name):
        config["fsm-data"] = str(Path(config["fsm-data"]).rename(tmp_path / name))

    for step, change in enumerate(
        [
            lambda: shutil.rmtree(tmp_path / "cache"),
            lambda: RECORDS[1:].to_csv(config["fsm-data"], index=False),
            lambda: move("moved.csv"),
            lambda: config.update({"fsm-name": "renamed"}),
            lambda: move("moved again.csv"),
        ]
    ):
        change()
        with pytest.raises(RefusalError, match=r"0\.25 of its 1 is left"):
            ask(config, census(0.5), catalogue=shifted(step))
    assert len(ask(config, census(0.25))) == 4


def test_sites_on_one_machine_keep_their_answers_and_budgets_apart(tmp_path):
    for name, records, counts in (("a", RECORDS, [3, 1, 0, 1]), ("b", RECORDS[3:], [0, 1, 0, 1])):
        (folder := tmp_path / name).mkdir()
        config = site_config(folder, records, epsilon=EXACT, name=name, ledger=str(tmp_path / "l"))
        assert ask(config, census(EXACT)).tolist() == counts


def raise_version(path):
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 2")


def cheapen(path):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("UPDATE answers SET epsilon = 0.001")


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(b"junk" * 999),
        lambda path: path.write_bytes(path.read_bytes()[:5000]),
        raise_version,
        cheapen,
    ],
)
def test_a_damaged_ledger_stops_the_site_and_is_left_as_it_is(tmp_path, damage, caplog):
    config = site_config(tmp_path, epsilon=1)
    ask(config, census(1.0))
    damage(path := tmp_path / "ledger.sqlite")
    before = path.read_bytes()
    with pytest.raises(SiteError):
        ask(config, census(0.5))
    assert f"{path}: the ledger cannot be used" in caplog.text and path.read_bytes() == before


def test_only_a_site_that_asked_for_no_ledger_answers_without_one(tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setattr(ledger_module, "user_data_path", lambda name: tmp_path / "file" / name)
    config = site_config(tmp_path, allow="counts", ledger=str(tmp_path / "file" / "ledger"))
    with pytest.raises(SiteError):
        ask(config, census())
    del config["fsm-ledger"]
    with pytest.raises(SiteError):
        ask(config, census(1.0))
    assert len(ask(config, census())) == 4 and "not in the disclosure log" in caplog.text


@pytest.fixture
def warm(tmp_path):
    """Return a site with all imported and compiled, whose ledger does not exist yet."""
    config = site_config(tmp_path, epsilon=1)
    ask(config | {"fsm-ledger": str(tmp_path / "other")}, census(1.0))
    return config


def start(function, *arguments):
    process = multiprocessing.get_context("fork").Process(target=function, args=arguments)
    process.start()
    return process


def ask_and_keep(config, epsilon, folder):
    """Ask, and write what came back where it outlives this process."""
    with suppress(RefusalError):
        counts = send(config, census(epsilon))[0]
        (folder / f"got {epsilon!r} {counts.tobytes().hex()}").touch()


def received(folder):
    names = (path.name.split() for path in folder.glob("got *"))
    return {(float(epsilon), bytes.fromhex(counts)) for _, epsilon, counts in names}


def stored(config):
    return {(e.epsilon, e.counts) for e in DisclosureLedger(config).answers(account(config))}


@forking
@pytest.mark.parametrize(("step", "answers"), [(1e-6, 3), (0, 1)])
def test_racing_runs_cannot_overspend_or_draw_twice(warm, tmp_path, step, answers, monkeypatch):
    slow = ledger_module._insert
    monkeypatch.setattr(ledger_module, "_insert", lambda *row: time.sleep(0.01) or slow(*row))
    barrier = multiprocessing.get_context("fork").Barrier(8)

    def race(epsilon):
        barrier.wait(60)
        ask_and_keep(warm, epsilon, tmp_path)

    racers = [start(race, 0.3 + step * n) for n in range(8)]
    assert [racer.join(120) or racer.exitcode for racer in racers] == [0] * 8
    assert received(tmp_path) == stored(warm) and len(spent(warm)) == answers


@forking
@pytest.mark.parametrize("table", ["accounts", "disclosures", "answers", "committed"])
def test_a_site_killed_at_any_step_has_paid_in_full_or_not_at_all(warm, tmp_path, table):
    def die_after(function, when):
        def dying(*arguments):
            result = function(*arguments)
            return os.kill(os.getpid(), signal.SIGKILL) if when(*arguments) else result

        return dying

    def doomed():
        ledger_module._insert = die_after(ledger_module._insert, lambda db, to, row: to == table)
        DisclosureLedger.release = die_after(DisclosureLedger.release, lambda *_: True)
        ask_and_keep(warm, 1.0, tmp_path)

    (victim := start(doomed)).join(60)
    assert victim.exitcode == -signal.SIGKILL and not received(tmp_path)
    paid = stored(warm)
    assert len(paid) == len(DisclosureLedger(warm).disclosures()) == (table == "committed")
    ask_and_keep(warm, 1.0, tmp_path)
    assert paid <= received(tmp_path) == stored(warm) and spent(warm) == [1.0]


@forking
def test_whatever_left_a_site_that_is_killed_at_random_was_paid_for(warm, tmp_path):
    def interrogate(first):
        for n in range(first, first + 1000):
            ask_and_keep(warm, 1e-3 + 1e-9 * n, tmp_path)

    for attempt in range(10):
        before, victim = len(received(tmp_path)), start(interrogate, 1000 * attempt)
        while victim.is_alive() and len(received(tmp_path)) == before:
            time.sleep(0.002)
        time.sleep(0.003 * attempt)
        victim.kill()
        victim.join()
        assert received(tmp_path) <= stored(warm)
    assert len(received(tmp_path)) >= 10
