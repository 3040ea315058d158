"""What the tests compare with, and the stand-ins that they run against."""
