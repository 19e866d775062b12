"""The pydantic models, ids and errors that all other packages share."""
