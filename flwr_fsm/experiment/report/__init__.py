"""A sweep's tables, charts and page."""
