"""The record of what each turn changed. `recording/` writes it around every change, and `undoing/` takes changes back.

`reviewing/` prepares what commands changed for the user's review, and has `undoing/` take back what is rejected.
All use the modules here: the values in `steps`, kept as rows by the `journal` in the SQLite `store`.
"""
