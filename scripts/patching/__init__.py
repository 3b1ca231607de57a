"""Write a copy of a table's file in which only some cells have changed.

writing.py chooses the way, and text.py and workbook.py patch those two forms.
"""

Fills = dict[int, dict[int, str]]  # by a column's position and a row's index, the new cell
