"""The fields, block types, tool types and headers that a request to a provider may have."""
