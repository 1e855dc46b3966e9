"""The ServerApp that `flwr run .` starts. It hands over to the one that `server` names."""

from importlib import import_module

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from flwr_fsm.errors import check_word

APPS = ("simulation", "deployed", "legacy", "secure", "select_then_train")

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    name = check_word("server", context.run_config["server"], APPS)
    import_module(f"strategies.{name}").app(grid, context)
