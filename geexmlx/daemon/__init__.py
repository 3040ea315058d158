"""The background process that holds the models of one `GEEX_HOME`, for every editor."""
