"""Network blocks that several models share."""
