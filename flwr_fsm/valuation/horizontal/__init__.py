"""The value of clients that train one model on different records."""
