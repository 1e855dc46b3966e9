"""The studies behind `flwr-fsm value`: simulated runs, valued and compared with the truth."""
