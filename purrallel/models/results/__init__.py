"""What a goal produces: evidence, effects, findings and their summaries."""
