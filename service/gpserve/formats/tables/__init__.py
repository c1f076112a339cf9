"""Tables as people save them, and CSV for them to open.

`text` and `workbook` turn bytes into rows, with `dialects` for the programs that write their own
kind. `layout` finds the header and the runs among the rows, `numbers` reads the cells, and a
`Table` answers for its columns by name. `reader` does it all, and `pairing` joins several files.
`roles` tells inputs from results, and `records` says which columns runs and predictions have.
"""
