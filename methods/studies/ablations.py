"""`bpd` with the two parts of the paper's text that it otherwise leaves out, for `study depth`."""

from methods.bpd import BetaProcessDropout


class WithGateKL(BetaProcessDropout):
    """Equation (10) with its KL over gates, against a prior at the temperature that the authors' options name."""

    title = "With the KL over gates"
    prior_temperature = 1.0


class Alternating(BetaProcessDropout):
    """The weights and the structure take turns, a step each."""

    title = "With alternating updates"
    _structure_is_next = False

    def constrain_gradients(self) -> None:
        for parameter in self.parameters():
            if (parameter is self.log_posterior) != self._structure_is_next:
                parameter.grad = None
        self._structure_is_next = not self._structure_is_next
