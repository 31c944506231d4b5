"""The messages of the API. They are generated from proto/steelyard/v1, which describes them."""
