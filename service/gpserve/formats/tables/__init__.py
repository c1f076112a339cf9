"""Tables as people save them, and CSV for them to open.

`text` and `workbook` turn bytes into rows, with `dialects` for the programs that write their own
kind. `layout` finds the header and the runs among the rows, `numbers` reads the cells, and a
`Table` answers for its columns by name. `parsing` does that for one file, and `reader` for
several: `long` gives a long table a row for each run, and `pairing` joins them.

`records` reads a surrogate's runs from a table, with `levels`, `gradients` and, for a field's
columns, `wide` and `series`. `listings` writes them. For a table that has no surrogate yet, `roles`
tells inputs from results, and `kinds` finds fields and counts.
"""
