"""QuickScorer: test every split of a tree, in a fixed order, and let those that go right rule leaves out.

Number a tree's leaves from left to right, so that split i lies between leaves i - 1 and i. If it goes right,
it rules out its left subtree: the leaves from its `lowest` to i - 1. The row's leaf is the first that nothing
rules out. The paper (Lucchese et al., 2015) keeps a bit for each leaf. Taking the splits from left to right,
it is enough to keep the first leaf that is still possible, which is one byte:

    leaf = 0
    for each split i:  if goes_right and leaf >= lowest: leaf = i

           A: x0 <= 5               i  split  lowest     (3, 1)  (4, 9)  (7, 4)  (9, 8)
      +--------+--------+           1    B      0           0       1       1       1
  B: x1 <= 2       C: x1 <= 6       2    A      0           0       1       2       2
   +---+---+        +---+---+       3    C      2           0       1       2       3
 leaf 0  leaf 1   leaf 2  leaf 3

The table has `leaf` after each step, for four rows (x0, x1). The row (4, 9) goes right at C, but is at
leaf 1, before C's subtree, so nothing changes.

No load waits for a comparison, so many trees take each step together, one in each byte lane of a vector
(`lanes`). A row is first turned into a byte for each feature (`ranks`), so a step is one byte shuffle and one
comparison. The `scans` read `steps`, which are [step][field][lane], in sequence. The three fields are a
split's channel, rank and lowest leaf.

- The `complete` form pads shallow trees, and then needs only one test for each level.
- Category sets are decided beforehand: each code of a feature has a bitmap of the splits that send it right.
- In a forest of symmetric trees a step is a whole level, and its answer is the next bit of the leaf's number.
- The hybrid form scans only the top of each tree, and leaves the last three levels to `subtrees`. The nodes
  at which a scan can end, be they leaves or the roots of subtrees, are its *exits*.

It takes trees of up to 256 leaves, or symmetric ones to depth 16, if a row's ranks fit in 256 bytes. It needs
no full tile of rows, so it suits the smallest calls, and `engine="walk"` includes it.
"""
