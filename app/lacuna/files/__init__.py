"""Reading and writing users' files.

A file becomes a `Grid` of text cells (`grid`, with one reader per format). `rows` maps a grid's columns
to fields and checks every row; `tables` keeps it whole, to be imputed. `writing` goes the other way.
"""
