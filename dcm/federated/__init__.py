"""`kind = "federated"`: the pooled Tobit fit of rows that stay at their sites, from masked sums.

Round 0 collects each site's commitment to its file. Iteration 0 then sums the rows' moments, and each later
iteration the likelihood's expansion at one point. An iteration ends once every site's result is in a record.
"""
