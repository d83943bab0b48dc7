"""The record of what each turn changed. `recording/` writes it around every change, and `undoing/` takes changes back.

Both use the modules here: the values in `steps`, kept as rows by the `journal` in the SQLite `store`.
"""
