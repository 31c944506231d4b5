"""Steelyard timed beside its peers. Run with `./run bench [NAME...]`."""
