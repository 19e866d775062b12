"""Running coding agents: their adapters, their prompts and the gateway."""
