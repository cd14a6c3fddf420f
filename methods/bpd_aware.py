"""`bpd` with the widening of `fit`. This method is ours, and not the paper's."""

from methods.bpd import BetaProcessDropout


class NoveltyAwareBetaProcess(BetaProcessDropout):
    """After the search, probes learn from the training rows how fast the winner's errors grow with a row's novelty.

    Its predictions then widen by that, and carry on the trends that the probes confirm. Any method can ask for the
    same by setting `widens`. On images it is `bpd`.
    """

    title = "Beta-process dropout, widened"
    widens = True
