"""The `flwr-fsm` commands. Each imports the library only once it runs."""
