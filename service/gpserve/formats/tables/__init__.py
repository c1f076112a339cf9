"""Tables as people save them, and CSV for them to open.

`text` and `workbook` turn bytes into rows, `layout` finds the header and the runs among the rows,
`numbers` reads the cells, and a `Table` answers for its columns by name. `reader` does it all, and
`records` says which columns a surrogate's runs and predictions have.
"""
