"""From the edits that a user has made to the one that follows from them."""
