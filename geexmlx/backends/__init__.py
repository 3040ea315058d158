"""The decoders. Only this package sees arrays; the seam above it is at tokens."""
