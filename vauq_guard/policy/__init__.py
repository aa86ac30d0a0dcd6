"""The policy's schema, its YAML and the decision. Pure: no model and no torch."""
