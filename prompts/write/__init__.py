"""Code for a request in words: repairing the prompt, and finding the answer's end."""
