"""What the gateway has to know of each provider API: limits, usage and turns."""
