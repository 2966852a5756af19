"""What colxchg knows of particular libraries. None of them is imported until it is needed."""
