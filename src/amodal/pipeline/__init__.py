"""From a source to results: decode, segment, track, write."""
