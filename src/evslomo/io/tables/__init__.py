"""Tables of numbers: text as people save it, columns, units and lists of times."""
