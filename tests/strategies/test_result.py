import json

from flwr_fsm.strategies.result import SelectionResult


def test_a_result_is_saved_under_a_name_given_as_text(tmp_path):
    SelectionResult(selection=[4, 2]).save(str(tmp_path / "x.json"))
    assert json.loads((tmp_path / "x.json").read_text())["selection"] == [4, 2]
