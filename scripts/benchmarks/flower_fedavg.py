"""Print the rounds per second of FedAvg on Flower's in-process server, for flower_baseline.py.

Clients are called directly, nothing is logged or evaluated, and start-up is not counted. There are no
signatures, no vote and no ledger. An argument, if any, is the size of the server's thread pool.
"""

import logging
import sys
from typing import NoReturn

import numpy as np
from flwr.common import Code, FitIns, FitRes, Status, ndarrays_to_parameters, parameters_to_ndarrays
from flwr.server import Server, SimpleClientManager
from flwr.server.client_proxy import ClientProxy
from flwr.server.strategy import FedAvg

CLIENTS, ROUNDS = 20, 857


class Client(ClientProxy):  # type: ignore[misc]
    def fit(self, ins: FitIns, timeout: float | None, group_id: int | None) -> FitRes:
        (model,) = parameters_to_ndarrays(ins.parameters)
        return FitRes(Status(Code.OK, ""), ndarrays_to_parameters([model + 1]), num_examples=1, metrics={})

    def _raise_not_implemented(self, *_: object, **__: object) -> NoReturn:
        raise NotImplementedError

    get_properties = get_parameters = evaluate = reconnect = _raise_not_implemented


def measure_round_rate(threads: int | None) -> float:
    clients = SimpleClientManager()
    for number in range(CLIENTS):
        clients.register(Client(str(number)))
    strategy = FedAvg(fraction_evaluate=0.0, initial_parameters=ndarrays_to_parameters([np.zeros((2, 2))]))
    server = Server(client_manager=clients, strategy=strategy)
    server.set_max_workers(threads)
    _, seconds = server.fit(ROUNDS, timeout=None)
    # The server swallows its clients' exceptions, and would then time empty rounds.
    if not np.allclose(parameters_to_ndarrays(server.parameters), ROUNDS):
        raise RuntimeError("Flower did not average in every round")
    return ROUNDS / float(seconds)


if __name__ == "__main__":
    logging.getLogger("flwr").setLevel(logging.ERROR)
    print(max(measure_round_rate(int(sys.argv[1]) if sys.argv[1:] else None) for _ in range(3)))
