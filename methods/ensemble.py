"""Deep ensembles. Lakshminarayanan, Pritzel and Blundell, NeurIPS 2017."""

from methods.plain import PlainNetwork


class DeepEnsemble(PlainNetwork):
    """Five plain networks of one configuration, each with its own initial weights and order of rows.

    The members train side by side in a cohort, on all the rows and without the optional adversarial step. A trial
    is scored as a whole ensemble, by the equal mixture of its members.
    """

    title = "Deep ensemble"
    members = 5
