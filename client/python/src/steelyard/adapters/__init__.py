"""A Steelyard model inside other libraries. Each module needs its own library installed."""
