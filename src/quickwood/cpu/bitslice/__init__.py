"""Bit-slicing: a forest as a logic circuit, in which one instruction works on one bit of hundreds of rows.

A *tile* is 512 rows, and a *wire* holds one bit for each of them. Each distinct comparison is evaluated
once for the whole forest, into a wire. Logic on a tree's wires then gives a *code* that names each row's
leaf, as a wire for each of its bits: its *planes*. With a tile of four rows:

           A: x0 <= 5                        row (x0, x1)   (3, 1)  (4, 9)  (7, 4)  (9, 8)
      +--------+--------+         wire A: x0 > 5               0       0       1       1
  B: x1 <= 2       C: x1 <= 6     wire B: x1 > 2               0       1       1       1
   +---+---+        +---+---+     wire C: x1 > 6               0       1       0       1
 leaf 0  leaf 1   leaf 2  leaf 3  plane 0 = A                  0       0       1       1
                                  plane 1 = C if A else B      0       1       0       1
                                  code = plane 0 + 2 plane 1   0       2       1       3

The tree's table lists its leaves by code, as 0, 2, 1, 3, so the rows get leaves 0, 1, 2 and 3.

A tile passes through five steps, and each module gives its own part of the layout:

1. `columns`: the used columns are copied so that each one's values are adjacent.
2. `comparisons`: each feature is ranked among its thresholds, giving a wire for each distinct test.
3. `circuits`: each tree's wires become its planes.
4. `codes`: the planes are transposed into a code for each row.
5. `leaves`: each code looks its leaf up in the tree's `tables`. For labels, `narrow` leaves come first.

It takes any forest of up to 2^26 nodes. Every split is evaluated, and a gate costs the same for one row as
for a full tile, so it suits large batches. Comparisons are shared as in Bolt (Romero-Gainza et al., 2022),
and all nodes are evaluated as logic as in conifer (Summers, 2024).
"""
