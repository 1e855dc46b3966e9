"""FedCG under SecAgg+: the server sees only the mean ballot. For three or more trusted sites."""

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from strategies.settings import make_strategy

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    make_strategy(context, "fedcg", secure_aggregation=True).start(grid)
