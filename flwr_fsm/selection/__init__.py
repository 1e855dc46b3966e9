"""`select`: a whole federation on one machine, from the user's own data."""
