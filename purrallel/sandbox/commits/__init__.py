"""Making the commit that is delivered: its message, and the user's filters, hooks and signature."""
