"""Bolt: a forest as a dictionary of paths and one hash table (Romero-Gainza et al., 2022), made exact.

The paths of all trees are sorted, and neighbours form *clusters*. A cluster's entry in the *dictionary* has
the comparisons on which its paths agree, and lists the few others. For a row, every distinct comparison is
evaluated once, to a bit. Each entry whose common bits match gives a *key*: its own number, and then the row's
other bits. The *table* maps keys to leaves. With at most one uncommon comparison in a cluster:

           A: x0 <= 5               entry  common        uncommon     key (entry, bit)  leaf
      +--------+--------+             0    A goes left      B             0, 0           0
  B: x1 <= 2       C: x1 <= 6                                             0, 1           1
   +---+---+        +---+---+         1    A goes right     C             1, 0           2
 leaf 0  leaf 1   leaf 2  leaf 3                                          1, 1           3

The row (x0, x1) = (4, 9) goes left at A, and right at B and C. Only entry 0 matches. Its key is 0 and then
B's bit, 1, so the leaf is 1.

`paths` lists and clusters the paths. `dictionary` and `table` give their own layouts, and emit the code that
reads them. `kernel` joins them, and `workers` shares their parts among cores. The table doubles with each
uncommon comparison, so `engine` refuses a forest that would pass the memory limit of the `options`.
"""
