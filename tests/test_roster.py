import numpy as np
import pytest

from flwr_fsm import Roster, load_roster
from flwr_fsm.errors import InputError

LARGEST = 2**64 - 1


def test_a_file_gives_the_roster_that_python_builds(tmp_path):
    (path := tmp_path / "roster.toml").write_text(
        f"""version = 1
        [site.north]
        node = {LARGEST}
        [site."St. Mary"]
        node = "7"
        member = "north"
        weight = 3
        """,
        encoding="utf-8-sig",
    )
    roster = load_roster(path)
    assert roster.names == {LARGEST: "north", 7: "St. Mary"}
    assert roster.members == {LARGEST: "north", 7: "north"}
    assert roster.weights == {LARGEST: 1.0, 7: 3.0}
    assert roster == Roster({np.uint64(LARGEST): "north", 7: "St. Mary"}, {7: "north"}, {7: 3})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version = 2\nsites = 1", "version 1, not 2"),
        ("version = 1", "at least one site"),
        ("[sites.a]\nnode = 1", "Did you mean 'site'"),
        ("[site]\nnode = 1", r"as in \[site.north\]"),
        ("[[site]]\nnode = 1", r"as in \[site.north\]"),
        ("[site.a]\nnode = 1\nwieght = 2", "site 'a'.*Did you mean 'weight'"),
        ("[site.a]\nweight = 2", "'a' has no node"),
        ("[site.a]\nnode = 1\n[site.b]\nnode = '1'", "'a' and 'b' have the same node, 1"),
        *((f"[site.a]\nnode = {n}", "node of site 'a'") for n in (-1, 2**64, 1.5, "true", "'1e3'")),
        *(
            (f"[site.a]\nnode = 1\nweight = {weight}", "weight of site 'a'")
            for weight in (0, -1, "nan", "inf", "true", "'2'")
        ),
        ("[site.a]\nnode = 1\nmember = 3", "member of site 'a'"),
        ("[site.' ']\nnode = 1", "not blank"),
        ("[site.a", "Expected"),
    ],
)
def test_a_mistake_names_the_file_and_the_cause(tmp_path, text, message):
    (path := tmp_path / "mine.toml").write_text(text)
    with pytest.raises(InputError, match=f"mine.toml: .*{message}"):
        load_roster(path)


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match=r"none\.toml: cannot read"):
        load_roster(tmp_path / "none.toml")


def test_mistakes_in_python():
    with pytest.raises(InputError, match="two nodes have the name 'a'"):
        Roster({1: "a", 2: "a"})
    with pytest.raises(InputError, match="node 2 has a member or a weight, but no name"):
        Roster({1: "a"}, weights={2: 1.0})
