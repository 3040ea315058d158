"""Conversations and tool calls, in each model's own format."""
