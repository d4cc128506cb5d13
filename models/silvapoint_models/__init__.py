"""Networks and their geometric operators. Nothing here knows about files or forests."""
