"""A prompt before it is tokenised: text, and control tokens by name."""


class Control(str):
    """The name of a control token. No other text in a prompt becomes one."""


Parts = list[str]
"""Each text part is encoded by itself."""
