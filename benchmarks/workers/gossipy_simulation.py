"""gossipy's simulator on a linear task. Prints its rounds per second.

In one of its ticks a learner gets a model, merges it and learns two examples. That counts as two
rounds with averaging in every second one, though it averages pairs rather than everyone.
"""

import sys
import time
import types

# gossipy imports this only to download data.
sys.modules["torchvision"] = types.ModuleType("torchvision")

import torch  # noqa: E402
from gossipy import core, data, node, simul  # noqa: E402
from gossipy.data.handler import ClassificationDataHandler  # noqa: E402
from gossipy.model import handler, nn  # noqa: E402

nodes, features, ticks = map(int, sys.argv[1:])
torch.set_num_threads(1)
x = torch.randn(2 * nodes, features)
rows = ClassificationDataHandler(x, (x @ torch.randn(features)).sign(), test_size=0)
dealer = data.DataDispatcher(rows, nodes, eval_on_user=False)
model = handler.AdaLineHandler(nn.AdaLine(features), 0.01, core.CreateModelMode.MERGE_UPDATE)
peers = node.GossipNode.generate(dealer, core.StaticP2PNetwork(nodes), model, 1, sync=True)
simulator = simul.GossipSimulator(peers, dealer, 1, core.AntiEntropyProtocol.PUSH)
simulator.init_nodes()
began_s = time.perf_counter()
simulator.start(ticks)
print(2 * ticks / (time.perf_counter() - began_s))
