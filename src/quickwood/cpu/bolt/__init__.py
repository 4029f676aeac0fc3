"""Bolt: a forest as a dictionary of paths and their tables (Romero-Gainza et al., 2022), made exact.

The paths of all trees are sorted, and neighbours form *clusters*. A cluster's entry in the *dictionary* has
the comparisons on which its paths agree, and lists the few others. If a row matches the common ones, its bits
for the others are a *key*, which indexes the entry's *table* of leaves. With at most one uncommon comparison:

           A: x0 <= 5               entry  common        uncommon     key  leaf
      +--------+--------+             0    A goes left      B          0    0
  B: x1 <= 2       C: x1 <= 6                                          1    1
   +---+---+        +---+---+         1    A goes right     C          0    2
 leaf 0  leaf 1   leaf 2  leaf 3                                       1    3

The row (x0, x1) = (4, 9) goes left at A, and right at B and C. Only entry 0 matches. Its key is B's bit, 1,
so the leaf is 1.

`paths` lists and clusters the paths. Rows then pass, a *tile* of 32 at a time, through three steps. Each
module gives its own layout, and emits the code that reads it:

1. `comparisons`: each distinct comparison is evaluated, to a word with a bit for each row.
2. `dictionary`: an AND of such words gives the rows that match an entry, and other words give their keys.
3. `table`: each of those rows looks its leaf up.

`kernel` joins the steps, and `workers` shares their parts among cores. A table doubles with each uncommon
comparison, so `engine` refuses a forest that would pass the memory limit of the `options`.
"""
