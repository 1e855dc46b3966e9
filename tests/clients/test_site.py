"""Deployed sites: their node config, how the catalogue reaches them, and what they give away."""

import json
import re
import shutil
import traceback

import numpy as np
import pandas as pd
import pytest
from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp

from flwr_fsm import (
    FederatedGreedy,
    HonestClient,
    SelectionMod,
    load_catalogue,
    simulate,
    wire,
)
from flwr_fsm.clients import SiteClient, answer
from flwr_fsm.errors import InputError, QuorumError
from flwr_fsm.experiment.engines import LocalGrid
from flwr_fsm.objectives import Metric
from tests.deployment import ROOT
from tests.federation import NUM_ITEMS, make_strategy, run_legacy, trail

SECRET = "Ada's diagnosis"
ITEMS, *RECORDS = np.random.default_rng(3).normal(size=(4, NUM_ITEMS, 2)).round(3)


def train_app():
    app = ClientApp()
    app.train()(lambda message, context: answer(message, context))
    return app


def trainer_with_mod(**options):
    app = ClientApp(mods=[SelectionMod(**options)])
    app.train()(lambda message, context: Message(RecordDict(), reply_to=message))
    return app


APPS = {
    "train": train_app(),
    "client_fn": ClientApp(client_fn=lambda context: SiteClient(context).to_client()),
    "mod": trainer_with_mod(),
    "mod on client_fn": ClientApp(client_fn=lambda context: None, mods=[SelectionMod()]),
}
every_app = pytest.mark.parametrize("app", APPS)


class Sites(LocalGrid):
    """Three sites, each with a file of records and a cache folder of its own."""

    def __init__(self, folder, monkeypatch):
        super().__init__(self.serve, len(RECORDS))
        self.folder, self.monkeypatch, self.app = folder, monkeypatch, APPS["train"]
        self.configs = [context.node_config for context in self.contexts.values()]
        self.deliveries = []
        for site, (config, records) in enumerate(zip(self.configs, RECORDS, strict=True)):
            config |= {"fsm-data": self.write(f"{site}.csv", records), "fsm-name": f"site-{site}"}
        self.table = pd.DataFrame({"id": [f"item-{i}" for i in range(NUM_ITEMS)]})
        self.table[["x", "y"]] = ITEMS
        self.file = self.write("catalogue.csv", self.table)
        self.catalogue = load_catalogue(self.file)

    def write(self, name, rows):
        frame = rows if isinstance(rows, pd.DataFrame) else pd.DataFrame(rows, columns=["x", "y"])
        frame.to_csv(self.folder / name, index=False)
        return str(self.folder / name)

    def serve(self, message, context):
        site = context.node_config["partition-id"]
        self.monkeypatch.setenv("FLWR_FSM_CACHE", str(self.folder / f"cache-{site}"))
        if wire.is_selection_request(message):
            roll_call = wire.decode_roll_call(wire.read_request(message)[0])
            self.deliveries += [site] * bool(roll_call and roll_call.catalogue)
        return self.app(message, context)

    def select(self, evaluate_fn=None, **options):
        strategy = make_strategy("fedcg", rounds=4, **{"catalogue": self.catalogue} | options)
        return strategy.start(self, evaluate_fn=evaluate_fn)


@pytest.fixture
def sites(tmp_path, monkeypatch):
    return Sites(tmp_path, monkeypatch)


def in_memory(records=RECORDS):
    metric = Metric(ITEMS, "euclidean")
    clients = [HonestClient(metric.objective(r), name=f"site-{i}") for i, r in enumerate(records)]
    return trail(simulate(make_strategy("fedcg", rounds=4), clients))


@every_app
def test_the_server_sends_the_catalogue_once_and_only_where_it_is_missing(sites, app):
    sites.app = APPS[app]
    sites.configs[0]["fsm-catalogue"] = sites.file
    for _ in range(2):
        result = sites.select()
        assert trail(result) == in_memory()
    assert sites.deliveries == [1, 2]
    assert result.ids == [f"item-{item}" for item in result.selection]


def test_the_legacy_api_sends_the_catalogue_too(sites):
    legacy = make_strategy("fedcg", rounds=4, catalogue=sites.catalogue).to_legacy()
    run_legacy(legacy.components(), sites)
    assert trail(legacy.result) == in_memory()


def test_a_server_without_the_catalogue_names_the_site_that_has_none(sites):
    for config in sites.configs[:2]:
        config["fsm-catalogue"] = sites.file
    result = sites.select(catalogue=None)
    assert trail(result) == in_memory(RECORDS[:2])
    assert [(s.name, "fsm-catalogue" in s.problem) for s in result.refused] == [("site-2", True)]


def test_a_catalogue_of_ids_alone_is_sent_too(sites):
    metric = Metric(ITEMS, "euclidean")
    for site, records in enumerate(RECORDS):
        frame = pd.DataFrame(metric.similarity(records), columns=sites.table["id"])
        sites.write(f"{site}.csv", frame.sample(frac=1, axis=1, random_state=site))
    assert trail(sites.select(catalogue=load_catalogue(sites.table[["id"]]))) == in_memory()


@pytest.mark.parametrize("difference", ["item", "order", "metric"])
def test_a_site_with_another_catalogue_is_named_and_never_votes(sites, difference):
    table = sites.table.copy()
    table.loc[0, "x"] += difference == "item"
    sites.configs[2] |= {
        "fsm-catalogue": sites.write("own.csv", table[:: -1 if difference == "order" else 1]),
        "fsm-metric": "manhattan" if difference == "metric" else "euclidean",
    }
    result = sites.select()
    assert trail(result) == in_memory(RECORDS[:2])
    (refused,) = result.refused
    assert refused.name == "site-2" and "fingerprint" in refused.problem


def test_a_site_that_loses_its_cache_is_sent_the_catalogue_again_but_not_for_ever(sites):
    def wipe(now, arrays):
        shutil.rmtree(sites.folder / "cache-1", ignore_errors=True)

    once = sites.select(lambda now, arrays: wipe(now, arrays) if now == 1 else None)
    assert [entry.valid for entry in once.history] == [3, 2, 3, 3]

    sites.deliveries.clear()
    make_strategy("fedcg", rounds=12, catalogue=sites.catalogue).start(sites, evaluate_fn=wipe)
    assert sites.deliveries == [1, 1, 1]


def test_the_cache_is_private_and_follows_the_data(sites):
    sites.select()
    files = [path for path in (sites.folder / "cache-0").rglob("*") if path.is_file()]
    assert files and not any(path.stat().st_mode & 0o077 for path in files)
    sites.write("0.csv", RECORDS[0] + 2)
    assert trail(sites.select()) == in_memory([RECORDS[0] + 2, *RECORDS[1:]]) != in_memory()


def test_the_node_config_says_how_to_read_the_records(sites):
    frame = pd.DataFrame(RECORDS[0], columns=["x", "y"]).assign(visits=[0] * 20 + [1] * 4)
    sites.write("0.csv", frame)
    sites.configs[0]["fsm-weight-column"] = "visits"
    assert trail(sites.select()) == in_memory([RECORDS[0][20:], *RECORDS[1:]])
    sites.configs[0]["fsm-ignore-columns"] = "age,y"
    assert [site.name for site in sites.select().refused] == ["site-0"]


@every_app
def test_an_error_that_quotes_a_record_stays_at_the_site(sites, app, caplog):
    sites.app = APPS[app]
    sites.write("2.csv", [*RECORDS[2].tolist(), [0.5, SECRET]])
    result = sites.select(output=sites.folder / "result.json")
    assert "in its own log" in result.refused[0].problem
    assert SECRET in caplog.text and "Traceback" not in caplog.text
    sent = "".join(traceback.format_exception(sites.last_error))  # Ray sends the whole traceback.
    assert SECRET not in sent + (sites.folder / "result.json").read_text()
    assert str(sites.folder) not in sent


def test_an_error_in_a_custom_client_stays_at_the_site(sites, caplog):
    def load(context):
        raise KeyError(SECRET)

    sites.app = trainer_with_mod(load=load)
    with pytest.raises(QuorumError, match="KeyError") as failure:
        sites.select()
    assert SECRET not in str(failure.value) and "Traceback" in caplog.text


def test_a_missing_or_misspelt_key_is_named(sites, caplog):
    sites.configs[0]["fsm-catalog"] = sites.file
    del sites.configs[1]["fsm-data"]
    with pytest.raises(QuorumError, match=r"1 of 3 sites passed(?s:.*)under fsm-data"):
        sites.select()
    assert "Did you mean 'fsm-catalogue'" in caplog.text


def test_the_mod_passes_other_messages_on(sites):
    sites.app = APPS["mod"]
    (reply,) = sites.send_and_receive([Message(RecordDict(), sites.get_node_ids()[0], "train")])
    assert reply.content == RecordDict()


@every_app
@pytest.mark.parametrize("fault", ["NaN", "no ids", "vector", "oversized", "empty", "version"])
def test_a_malformed_request_gets_an_error_and_no_data(sites, app, fault, monkeypatch):
    arrays, config = sites.catalogue.to_arrays(), wire.SiteConfig().encode()
    edits = {
        "NaN": {"features": ITEMS * np.nan},
        "no ids": {"about": arrays["about"][:9]},
        "vector": {"features": ITEMS[0]},
    }
    question = wire.Question(0, wire.RollCall(arrays | edits.get(fault, {})))
    tensors = (b"",) if fault == "empty" else wire.encode_question(question, NUM_ITEMS)
    config["flwr-fsm"] += fault == "version"
    if fault == "oversized":
        monkeypatch.setattr("flwr_fsm.wire.fields.MAX_BYTES", 500)
    sites.client_app, node = APPS[app], sites.get_node_ids()[0]
    monkeypatch.setenv("FLWR_FSM_CACHE", str(sites.folder / "cache"))
    (reply,) = sites.send_and_receive(wire.request_messages(tensors, {node: config}, 60.0, ""))
    assert reply.has_error() and not reply.has_content()
    assert not [path for path in (sites.folder / "cache").rglob("*") if path.is_file()]


def test_a_catalogue_too_large_to_send_is_refused_by_the_server(sites, monkeypatch):
    monkeypatch.setattr(wire, "MAX_BYTES", 500)
    with pytest.raises(InputError, match="give each site the file"):
        sites.select()


@pytest.mark.parametrize(
    ("message", "options"),
    [
        ("num_items is 9", {"num_items": 9}),
        ("no such file", {"catalogue": "catalogue.csv"}),
        ("not both", {"fingerprint": "a"}),
        ("is a folder", {"output": "."}),
        ("cannot be written", {"output": f"{__file__}/result.json"}),
    ],
)
def test_bad_server_settings_are_refused_before_the_run(sites, message, options):
    with pytest.raises(InputError, match=message):
        sites.select(**options)


@pytest.mark.parametrize("server", ["server_app", "legacy_app"])
def test_the_guides_drop_in_selects(sites, server, monkeypatch, capsys):
    guide, names = (ROOT / "docs" / "deployment.md").read_text(), {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", guide, re.DOTALL)), names)
    monkeypatch.chdir(sites.folder)
    sites.app = names["client_app"]
    for config in sites.configs:
        config["fsm-allow"] = "counts,sums"
    names[server](sites, Context(1, 0, {}, RecordDict(), {}))
    ids = FederatedGreedy(NUM_ITEMS, 10, catalogue=sites.catalogue).start(sites).ids
    if server == "server_app":
        assert capsys.readouterr().out == f"{ids}\n"
    else:
        assert json.loads((sites.folder / "out.json").read_text())["ids"] == ids
