"""Text in, text out: languages, prompt repair, templates, and what to keep of a model's output."""

from geexmlx.prompts.cursor.pipeline import fit_suggestion
from geexmlx.prompts.output.echo import strip_echo
from geexmlx.prompts.output.repetition import find_repetition
from geexmlx.prompts.write.repairing import repair

__all__ = ["find_repetition", "fit_suggestion", "repair", "strip_echo"]
