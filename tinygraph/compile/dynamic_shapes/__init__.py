"""Graphs in which a shape depends on a value.

A plan needs all its shapes, but those of `data[i:j]` or `x.nonzero()` show only in a call. Such a
node is *unsized*. The prelude runs it, and the planned step takes its result as an argument. Where
an unsized node needs much work itself, that work is planned too, as an earlier *stage*.

| File | Job |
|---|---|
| `survey.py` | Finding the unsized nodes |
| `staging.py` | Bringing a graph into a form that a prelude and one step can compute |
| `rewrites.py` | Leaving less to the prelude |
| `inner_programs.py` | The ops that run a stage, or a loop that cannot be planned whole |
| `prelude.py` | Writing the prelude as a Python function |
"""
