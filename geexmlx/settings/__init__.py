"""The user's settings, and the folders in which geexmlx keeps things."""
