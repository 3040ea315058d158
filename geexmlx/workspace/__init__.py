"""The user's files. No other package opens one."""
