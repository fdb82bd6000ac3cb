"""Hosts as private network namespaces on one bridge. Needs root, iproute2 and nftables.

    with Lan(3, mbit=100) as lan:
        subprocess.run([*lan.prefix(0), "ping", "-c1", lan.address(1)])

The bridge has a namespace of its own, so nothing here touches the machine's real network.
"""

import contextlib
import secrets
import subprocess


def _run(command, stdin=None):
    done = subprocess.run(command.split(), input=stdin, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"`{command}` failed (it needs root): {done.stderr.strip()}")
    return done.stdout


class Lan:
    """`hosts` hosts, numbered from 0. `mbit` limits each host's link, each way."""

    def __init__(self, hosts, mbit=None):
        self.hosts = hosts
        self._mbit = mbit
        self._switch = f"p2pdml-{secrets.token_hex(4)}"

    def __enter__(self):
        with contextlib.ExitStack() as cleanup:
            for name in (self._switch, *map(self._namespace, range(self.hosts))):
                _run(f"ip netns add {name}")
                cleanup.callback(_run, f"ip netns delete {name}")
            _run(f"ip -n {self._switch} link add name lan up type bridge")
            for host in range(self.hosts):
                self._plug_in(host)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def address(self, host):
        return f"10.77.0.{host + 1}"

    def address6(self, host):
        return f"fd77::{host + 1}"

    def prefix(self, host):
        """Put this before a command to run it on `host`. The command keeps the process id."""
        return ["ip", "netns", "exec", self._namespace(host)]

    def limit(self, host, mbit):
        # A burst of 5 ms lets the shaper reach its rate without flattering short transfers.
        burst = max(16_384, round(mbit * 625))
        shape = f"root tbf rate {mbit}mbit burst {burst} latency 50ms"
        _run(f"tc -n {self._namespace(host)} qdisc replace dev eth0 {shape}")
        _run(f"tc -n {self._switch} qdisc replace dev port{host} {shape}")

    def bytes_sent(self, host):
        """As the kernel counts them, with every header."""
        counter = "/sys/class/net/eth0/statistics/tx_bytes"
        return int(_run(f"ip netns exec {self._namespace(host)} cat {counter}"))

    def partition(self, side):
        """Silently drop all packets between the hosts in `side` and the others."""
        others = ", ".join(self.address(host) for host in range(self.hosts) if host not in side)
        for host in side:
            self.filter(host, f"ip saddr {{ {others} }} drop", f"ip daddr {{ {others} }} drop")

    def filter(self, host, incoming="", outgoing=""):
        """Add nftables rules for what reaches `host`, and for what leaves it."""
        chains = "".join(
            f"chain {hook} {{ type filter hook {hook} priority 0\n{rule}\n}}\n"
            for hook, rule in (("input", incoming), ("output", outgoing))
        )
        _run(f"ip netns exec {self._namespace(host)} nft -f -", f"table inet cut {{\n{chains}}}\n")

    def forward(self, host, port, to_port):
        """As a NAT router in front of `host` would."""
        rule = f"tcp dport {port} redirect to :{to_port}"
        chain = f"chain arriving {{ type nat hook prerouting priority -100\n{rule}\n}}"
        _run(f"ip netns exec {self._namespace(host)} nft -f -", f"table ip nat {{\n{chain}\n}}\n")

    def heal(self):
        for host in range(self.hosts):
            _run(f"ip netns exec {self._namespace(host)} nft flush ruleset")

    def _namespace(self, host):
        return f"{self._switch}-{host}"

    def _plug_in(self, host):
        switch, own = f"ip -n {self._switch}", f"ip -n {self._namespace(host)}"
        peer = f"peer name eth0 netns {self._namespace(host)}"
        _run(f"{switch} link add name port{host} type veth {peer}")
        _run(f"{switch} link set dev port{host} master lan up")
        _run(f"{own} address add {self.address(host)}/24 dev eth0")
        _run(f"{own} address add {self.address6(host)}/64 dev eth0 nodad")
        _run(f"{own} link set dev eth0 up")
        _run(f"{own} link set dev lo up")
        if self._mbit:
            self.limit(host, self._mbit)
