"""The table of languages, and how to lex and parse each one."""
