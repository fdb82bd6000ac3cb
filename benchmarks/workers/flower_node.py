"""Flower in its fastest mode: FedAvg by start_server and start_client, without TLS."""

import socket
import sys
import time

import numpy as np
from flwr import client, common, server
from laps import CASE, Laps, is_mean

role, address = sys.argv[1:]
laps = Laps(role)


class TimedAverage(server.strategy.FedAvg):
    def aggregate_fit(self, server_round, results, failures):
        mean, metrics = super().aggregate_fit(server_round, results, failures)
        laps.lap(len(results) == CASE["nodes"])
        return mean, metrics


class Adder(client.NumPyClient):
    def fit(self, parameters, config):
        (weights,), done = parameters, config["done"]
        assert is_mean(weights[:: max(1, len(weights) // 7)].tolist(), done)
        weights += int(role) + 1
        return [weights], 1, {}


if role == "server":
    strategy = TimedAverage(
        fraction_evaluate=0,
        min_fit_clients=CASE["nodes"],
        min_available_clients=CASE["nodes"],
        on_fit_config_fn=lambda server_round: {"done": server_round - 1},
        initial_parameters=common.ndarrays_to_parameters([np.zeros(CASE["parameters"], "f4")]),
    )
    config = server.ServerConfig(CASE["rounds"])
    server.start_server(server_address=address, config=config, strategy=strategy)
else:
    host, port = address.split(":")
    while True:  # A client gives up if its server is not listening yet.
        with socket.socket() as probe:
            if probe.connect_ex((host, int(port))) == 0:
                break
        time.sleep(0.01)
    client.start_client(server_address=address, client=Adder().to_client(), insecure=True)
laps.report()
