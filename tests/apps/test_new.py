"""What `flwr-fsm new` writes, run on nodes in this process."""

import json
import random
import re
import runpy
import shlex
import shutil
import stat
import tomllib
import zipfile

import pandas as pd
import pytest
from flwr.app import Context, RecordDict
from typer.main import get_command

from flwr_fsm.cli.main import app as program
from flwr_fsm.errors import InputError, QuorumError
from flwr_fsm.experiment.engines import LocalGrid
from flwr_fsm.flower_internals import parse_config_args
from flwr_fsm.scaffold import packing
from flwr_fsm.scaffold.address import Address
from tests.apps.shops import OPTIONS, command, rehearsed, write_files
from tests.deployment import Flower, printed_commands

SITES = ("north", "south", "east")
FILES = " ".join(f"{name}.csv" for name in SITES)
PLAIN = "--rank 5 --feature-columns x,y"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    write_files(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path


def new(folder, options):
    return command(folder, f"new app --catalogue catalogue.csv {options}")


def node_configs(script):
    lines = printed_commands(script, "CONFIG=")
    return [parse_config_args([shlex.split(line)[0].removeprefix("CONFIG=")]) for line in lines]


def deploy(folder, node_config, **run_config):
    """Run the app on three nodes, whose ids are 1000 to 1002."""
    project = tomllib.loads((folder / "app" / "pyproject.toml").read_text(encoding="utf-8"))
    config = project["tool"]["flwr"]["app"]["config"] | run_config
    server, client = (runpy.run_path(f"app/{side}_app.py")["app"] for side in ("server", "client"))
    grid = LocalGrid(client, len(SITES), config)
    for name, context in zip(SITES, grid.contexts.values(), strict=True):
        own = {"fsm-name": name, "fsm-data": f"{name}.csv", "fsm-ledger": str(folder / name)}
        context.node_config = node_config | own
    server(grid, Context(7, 0, {}, RecordDict(), config))
    return json.loads((folder / "flwr-fsm-out" / "app-7.json").read_text())


@pytest.mark.parametrize(
    "options",
    [
        f"--tolerate 0 {OPTIONS} --score-column price --score-weight 0.3",
        f"--tolerate 0.3 {OPTIONS} --roster sites.toml",
        f"--tolerate 0 {OPTIONS} --equal-sites --roster sites.toml",
        f"--tolerate 0 {PLAIN} --objective saturated-coverage",
        f"--tolerate 0.3 {PLAIN} --objective probabilistic-coverage --roster sites.toml",
        f"--tolerate 0.3 {OPTIONS} --strategy proportional",
        f"--tolerate 0 {PLAIN} --cost-column x --budget 20",
    ],
    ids=["greedy", "census", "equal sites", "objective", "election", "named", "cost feature"],
)
def test_the_app_selects_as_select_does(folder, options):
    (folder / "sites.toml").write_text(
        "".join(f"[site.{s}]\nnode = {1000 + n}\nweight = {n + 1}\n" for n, s in enumerate(SITES))
    )
    expected, printed = rehearsed(folder, f"{FILES} {options}"), node_configs(new(folder, options))
    assert len(printed) == (3 if "--roster" in options else 1)
    assert deploy(folder, printed[0])["ids"] == expected
    # The app needs no file of the operator's, and a site need say no more than what it allows.
    for name in ("catalogue.csv", "not.txt", "sites.toml"):
        (folder / name).unlink()
    assert deploy(folder, {"fsm-allow": printed[0]["fsm-allow"]})["ids"] == expected


def test_the_app_never_widens_a_sites_policy(folder):
    new(folder, f"--tolerate 0 {PLAIN}")
    with pytest.raises(QuorumError, match="would have to set fsm-allow"):
        deploy(folder, {})


def test_an_epsilon_becomes_the_sites_budget(folder):
    pytest.importorskip("opendp")
    (config,) = node_configs(new(folder, f"--tolerate 0 --epsilon 2 {PLAIN}"))
    assert (config["fsm-allow"], config["fsm-epsilon"]) == ("counts", 2)
    assert deploy(folder, config)["explanation"]["epsilon"] == 2


def test_a_unit_and_a_bound_on_weights_become_the_sites_policy(folder):
    options = f"--tolerate 0 --epsilon 2 --weight-column n --unit-column patient {PLAIN}"
    with pytest.raises(InputError, match="--max-weight"):
        new(folder, options)
    (config,) = node_configs(new(folder, f"{options} --max-weight 5"))
    assert (config["fsm-unit-column"], config["fsm-max-weight"]) == ("patient", 5)


def test_new_has_every_option_of_select_that_needs_no_site():
    ours, theirs = (
        {p.name for p in get_command(program).commands[c].params} for c in ("new", "select")
    )
    assert theirs - ours == {"sites", "site_column", "labelled_data", "out", "assign", "as_json"}


def test_the_bundle_holds_the_largest_packed_catalogue_and_no_key_or_node_id(folder):
    (folder / "sites.toml").write_text('[site.north]\nnode = "8273645519283746501"\n')
    new(folder, f"--tolerate 0 {PLAIN} --roster sites.toml")
    (folder / "noise").write_bytes(random.Random(0).randbytes(packing.MAX_BYTES - 5000))
    (folder / "app" / packing.PACKED).write_bytes(packing.pack(folder / "noise"))
    assert stat.S_IMODE((folder / "app/.flwr/superlink.key").stat().st_mode) == 0o600
    with Flower(folder) as flower:
        flower.shell("flwr build --app app")
    with zipfile.ZipFile(*folder.glob("*.fab")) as bundle:
        assert packing.PACKED in bundle.namelist()
        content = b"".join(map(bundle.read, bundle.namelist()))
    assert b"PRIVATE KEY" not in content and b"8273645519283746501" not in content


def test_an_app_that_has_moved_does_not_run_without_its_roster(folder):
    command(folder, f"new first --catalogue catalogue.csv --tolerate 0 {PLAIN}")
    (folder / "first").rename(folder / "app")
    with pytest.raises(FileNotFoundError, match="first has moved: correct ROSTER"):
        deploy(folder, {})


def test_a_catalogue_that_does_not_fit_is_read_where_it_is(folder, monkeypatch):
    monkeypatch.setattr(packing, "MAX_BYTES", 1000)
    script = new(folder, f"--tolerate 0 {PLAIN}")
    assert "does not fit" in script and not (folder / "app" / packing.PACKED).exists()
    assert deploy(folder, *node_configs(script))["ids"] == rehearsed(folder, f"{FILES} {PLAIN}")


def test_users_text_stays_text(folder):
    text = 'a"\'; $(touch x) `y` \\ $rank, é"""\n#b'
    shops = pd.read_csv("catalogue.csv").rename(columns={"kind": text})
    shops.loc[9, "id"] = item = text.replace("\n", "")
    shops.to_csv(name := "-it's $HOME.csv", index=False)
    options = [f"--catalogue={name}", "--group-column", text, "--include", item, "--quota", "2"]
    script = command(folder, f"new app --tolerate 0 {PLAIN} {shlex.join(options)}")
    assert item in deploy(folder, *node_configs(script))["ids"]
    with Flower(folder) as flower:
        lines = [*printed_commands(script, "CONFIG="), *printed_commands(script, "flwr-fsm check")]
        assert "The site is ready" in flower.shell("\n".join(lines))
    assert not (folder / "x").exists()


def test_weights_by_name_wait_for_node_ids(folder):
    script = new(folder, f"--tolerate 0 {PLAIN} --weight 'St \"A\"=2' --weight b=1")
    assert [config["fsm-name"] for config in node_configs(script)] == ['St "A"', "b"]
    with pytest.raises(InputError, match=r"roster\.toml: site 'St \"A\"' has no node"):
        deploy(folder, {})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--tolerate 0.5", "below 0.5"),
        ("--tolerate 0 --include s99", "no item 's99'"),
        ("--tolerate 0 --strategy pooled", "unknown strategy"),
        ("--tolerate 0 --strategy fedcg", "--equal-sites"),
        ("--tolerate 0 --address 'a;b'", "HOST:PORT"),
        ("--tolerate 0 --address host:99999", "HOST:PORT"),
        ("--tolerate 0 --roster nowhere.toml", "nowhere.toml"),
        ("--tolerate 0 --weight a=0", "positive"),
    ],
)
def test_bad_options_write_nothing(folder, options, message):
    with pytest.raises(InputError, match=message):
        new(folder, f"{PLAIN} {options}")
    assert not (folder / "app").exists()


def test_tolerate_is_required_and_no_folder_is_overwritten(folder):
    with pytest.raises(AssertionError, match="tolerate"):
        new(folder, PLAIN)
    shutil.copytree(folder, folder / "app")
    with pytest.raises(InputError, match="exists already"):
        new(folder, f"--tolerate 0 {PLAIN}")


@pytest.mark.parametrize(
    "content", ["", "[]", '{"version": 2}', '{"version": 1, "name": "a", "zlib": "AA=="}']
)
def test_a_damaged_packed_catalogue_is_named(tmp_path, content):
    (path := tmp_path / packing.PACKED).write_text(content)
    with pytest.raises(InputError, match=r"packed\.json: cannot read"):
        packing.read_catalogue(path)


@pytest.mark.parametrize(
    ("version", "options"),
    [
        ((1, 30), "--fleet-api-address 0.0.0.0:443 --control-api-address 127.0.0.1:444"),
        ((1, 37), "--fleet-api-address 0.0.0.0:443 --port 444"),
        ((1, 40), "--host 127.0.0.1 --port 444"),
    ],
)
def test_the_superlinks_options_follow_flowers_version(version, options, monkeypatch):
    monkeypatch.setattr("flwr_fsm.scaffold.address.FLOWER_VERSION", version)
    assert Address.parse("fl.example.org:443").superlink_options() == options.split()


def test_other_machines_reach_only_the_sites_calls(folder, monkeypatch):
    monkeypatch.setattr("flwr_fsm.scaffold.address.FLOWER_VERSION", (1, 40))
    script = new(folder, f"--tolerate 0 {PLAIN} --address fl.example.org:8443")
    assert "--host 127.0.0.1 --port 8444" in printed_commands(script, "flower-superlink")[0]
    assert "--superlink fl.example.org:8443" in printed_commands(script, "flower-supernode")[0]
    assert '"127.0.0.1:8444"' in (folder / "app/.flwr/config.toml").read_text()
    assert printed_commands(script, "nginx") == ['nginx -p "$PWD" -c nginx.conf']
    proxy = (folder / "app/nginx.conf").read_text()
    assert "listen 0.0.0.0:8443 ssl;" in proxy and "location / { return 403; }" in proxy
    passed = re.findall(r"location (\S+) {\s+proxy_pass (\S+);", proxy)
    assert passed == [("/v1/fleet/", "https://127.0.0.1:8444/v1/fleet/")]


@pytest.mark.parametrize(("version", "host"), [((1, 39), "fl.example.org"), ((1, 40), "localhost")])
def test_no_proxy_is_asked_for_where_none_is_needed(folder, monkeypatch, version, host):
    monkeypatch.setattr("flwr_fsm.scaffold.address.FLOWER_VERSION", version)
    assert "nginx" not in new(folder, f"--tolerate 0 {PLAIN} --address {host}")
    assert not (folder / "app/nginx.conf").exists()
