"""SQL text to one immutable query tree, what can be proved of it, and the tree back to text."""
