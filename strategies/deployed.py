"""Select from a catalogue file, on the Message API. Sites that hold no copy are sent one."""

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from strategies.settings import make_strategy

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    make_strategy(context).start(grid)
