"""Speed and quality, measured on the user's own machine and code."""
