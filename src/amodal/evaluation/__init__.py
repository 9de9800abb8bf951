"""Scoring results: one matcher for images and videos. A protocol is data."""
