"""Names that now live in `fairgauge.counts`, for the modules that still import them from here."""

from fairgauge.counts.score_bins import bin_edges, coarse_bin, is_unsplit, same_bin, score_bin

__all__ = ["bin_edges", "coarse_bin", "is_unsplit", "same_bin", "score_bin"]
