"""Sums of the counts by just the attributes that rules read, by bucket and by day.

With many attributes nearly every decision has a cell to itself, and the counts are as long as the
log. The derived sums hold nothing that the counts do not, so a question has the same answer without
them. It only takes longer.
"""
