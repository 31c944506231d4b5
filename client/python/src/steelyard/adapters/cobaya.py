"""A model's log-likelihood in Cobaya, which supplies the priors.

likelihood:
  steelyard.adapters.cobaya.Steelyard:
    model_file: toy.toml
"""

from cobaya.likelihood import Likelihood

from steelyard.errors import BadInput
from steelyard.server import connect


class Steelyard(Likelihood):  # type: ignore[misc]
    model_file: str = ""
    # As for `connect`. Under MPI each process starts a private server, so give each few threads.
    address: str | None = None
    threads: int | None = None
    patience: float = 60.0
    # Cobaya would otherwise take an outage for a rejected proposal.
    stop_at_error: bool = True

    def initialize(self) -> None:
        if not self.model_file:
            raise BadInput("give the Steelyard likelihood a `model_file`")
        self.stop_at_error = True
        self._server = connect(self.address, threads=self.threads, patience=self.patience)
        self._model = self._server.model(self.model_file)

    def get_requirements(self) -> list[str]:
        return self._model.parameter_names

    def logp(self, **values: float) -> float:
        theta = [values[name] for name in self._model.parameter_names]
        return float(self._model.log_likelihood(theta))
