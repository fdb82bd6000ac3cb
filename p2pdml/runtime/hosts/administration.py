"""What the holder of a network's authority does: change its roster, and tell the nodes."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec

from p2pdml.errors import InputError, PeerError
from p2pdml.names import Adjacency, NodeId, in_roster_order, is_coordinator, node_id, node_name
from p2pdml.network import authority
from p2pdml.network.authority import Authority, certificate_pem
from p2pdml.network.calls import ask_all
from p2pdml.network.channels import Identity
from p2pdml.network.frames import SignedRoster
from p2pdml.network.host_transport import OPERATOR
from p2pdml.options.run import make_options
from p2pdml.runtime.hosts import folders, reshaping
from p2pdml.runtime.hosts import roster as rosters
from p2pdml.runtime.hosts.files import held, write_whole
from p2pdml.runtime.hosts.roster import Host, Roster
from p2pdml.wording import suggest

OFFICE, OFFICE_KEY, REQUEST = "authority", "authority.key", "request.pem"
_PATIENCE_S = 5.0


def make_roster(
    version: int,
    next_rank: int,
    graph: Adjacency,
    addresses: Mapping[NodeId, str | None],
    certificates: Mapping[NodeId, x509.Certificate],
) -> Roster:
    reshaping.check_dialable(graph, addresses)
    owners: dict[str, NodeId] = {}
    hosts = {}
    for node in in_roster_order(graph):
        if (address := addresses[node]) and owners.setdefault(address, node) != node:
            raise InputError(
                f"{node_name(owners[address])} and {node_name(node)} cannot both be at {address}; "
                "give each its own port"
            )
        links = tuple(map(node_name, graph[node]))
        hosts[node_name(node)] = Host(address, links, certificate_pem(certificates[node]).decode())
    return Roster(version, next_rank, hosts)


def make_request(folder: Path) -> tuple[Path, str]:
    """On a site's own host: a key that stays there. Returns its request and its fingerprint."""
    if (folder / folders.KEY).exists():
        raise InputError(f"{folder} already holds a key; choose a new folder")
    key = authority.new_key()
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        write_whole(folder / REQUEST, authority.request_pem("p2pdml node", key))
        write_whole(folder / folders.KEY, authority.key_pem(key))
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from error
    return folder / REQUEST, authority.fingerprint(key.public_key())


def is_network_folder(path: Path) -> bool:
    return (path / OFFICE / OFFICE_KEY).exists()


class Office:
    """The folder that `init` made: the authority's own folder, and the originals of the nodes'."""

    roster: Roster

    def __init__(self, path: Path, signer: Authority) -> None:
        self.path = path
        self._own = path / OFFICE
        self._signer = signer
        # Where running nodes may be, by this roster and the one before it.
        self._targets: dict[tuple[str, str], str] = {}

    @classmethod
    def read(cls, path: Path) -> "Office":
        if not is_network_folder(path):
            raise InputError(
                f"{path} has no {OFFICE}/{OFFICE_KEY}; give the folder that `p2pdml init` made"
            )
        key = folders.load(path / OFFICE / OFFICE_KEY, authority.load_key)
        trusted = folders.load(path / OFFICE / folders.AUTHORITY, authority.load_certificate)
        office = cls(path, Authority(key, trusted))
        office._adopt(*folders.load_roster(path / OFFICE / folders.ROSTER, trusted))
        return office

    @classmethod
    @contextlib.contextmanager
    def changing(cls, path: Path) -> Iterator["Office"]:
        cls.read(path)
        try:
            with held(path / OFFICE, f"another command is changing {path}; wait for it to end"):
                yield cls.read(path)
        except OSError as error:
            raise InputError(f"cannot write to {path}: {error.strerror}") from error

    def find(self, name: str) -> NodeId:
        """A member, by its name, its rank, or its folder."""
        name = f"node-{name}" if name.isdecimal() else Path(name).name
        if name not in self.roster.hosts:
            raise InputError(f"the roster has no {name!r}; {suggest(name, self.roster.hosts)}")
        return node_id(name)

    def add(self, address: str | None, links: Sequence[str], days: float) -> NodeId:
        node, key = self.roster.next_rank, authority.new_key()
        addresses = self._addresses() | {node: address}
        chosen = [self.find(name) for name in links]
        graph = reshaping.with_node(self.roster.graph, node, addresses, chosen, *self._topology())
        certificate = self._signer.certify(node_name(node), key.public_key(), days)
        roster = self._next(graph, addresses, {node: certificate})
        self.furnish(node, key)
        self.publish(roster)
        return node

    def remove(self, node: NodeId) -> None:
        graph, addresses = self.roster.graph, self._addresses()
        if is_coordinator(node):
            raise InputError(
                f"learners link through {node_name(node)}; to give it to another host, "
                "use `p2pdml renew --new-key` and `p2pdml move`"
            )
        if sum(not is_coordinator(member) for member in graph) == 1:
            raise InputError(f"{node_name(node)} is the last learner; stop it instead")
        rest = reshaping.without_node(graph, node, addresses, *self._topology())
        self.publish(self._next(rest, addresses, {}))

    def move(self, node: NodeId, address: str | None) -> None:
        self.publish(self._next(self.roster.graph, self._addresses() | {node: address}, {}))

    def renew(self, nodes: Sequence[NodeId], days: float, *, new_keys: bool) -> None:
        certificates = self._certificates()
        keys = {node: authority.public_key(certificates[node]) for node in nodes}
        for node in nodes if new_keys else ():
            key = authority.new_key()
            self.furnish(node, key)
            keys[node] = key.public_key()
        self._certify(keys, days)

    def sign(self, node: NodeId, request: Path, days: float) -> str:
        """Give `node` a site's own key. Returns its fingerprint, to compare with the site's."""
        key = authority.public_key(folders.load(request, authority.load_request))
        self.furnish(node, None)
        self._certify({node: key}, days)
        made_here = self.path / node_name(node) / folders.KEY
        if made_here.exists() and folders.load(made_here, authority.load_key).public_key() != key:
            made_here.unlink()  # Copied along with the rest, it would replace the site's own.
        return authority.fingerprint(key)

    def furnish(self, node: NodeId, key: ec.EllipticCurvePrivateKey | None) -> None:
        """Give a node's folder what does not depend on the roster."""
        folder = self.path / node_name(node)
        folder.mkdir(0o700, exist_ok=True)
        for name in (folders.SETTINGS, folders.START_MODEL):
            if (self._own / name).exists() and not (folder / name).exists():
                write_whole(folder / name, (self._own / name).read_bytes())
        if key:
            write_whole(folder / folders.KEY, authority.key_pem(key))

    def publish(self, roster: Roster) -> None:
        """Sign the roster, and put it in every folder that is still here."""
        signed = rosters.sign(roster, self._signer)
        readable, trusted = rosters.for_reading(signed), certificate_pem(self._signer.certificate)
        for name, host in {OFFICE: None, **roster.hosts}.items():
            folder = self.path / name
            if not folder.is_dir():
                continue
            if not (folder / folders.AUTHORITY).exists():
                write_whole(folder / folders.AUTHORITY, trusted)
            if host:
                write_whole(folder / folders.CERTIFICATE, host.certificate.encode())
            write_whole(folder / folders.ROSTER, readable)
        self._adopt(roster, signed)

    def push(self) -> dict[str, str | None]:
        """Offer the roster to every member with an address. None for each that now has it."""
        hosts, outcomes = self.roster.hosts, dict[str, str | None]()
        targets = {
            target: name
            for target, name in self._targets.items()
            if name in hosts and hosts[name].certified_name == target[0]
        }
        answers = ask_all(self.identity(), list(targets), SignedRoster(self._signed), _PATIENCE_S)
        for name, answer in zip(targets.values(), answers, strict=True):
            if isinstance(answer, PeerError):
                outcomes.setdefault(name, str(answer))
            elif answer == self._signed:
                outcomes[name] = None
            else:
                raise InputError(
                    f"{name} holds another roster that is at least as new; {self.path} is not "
                    "the latest copy of this network's folder, so repeat the change in that one"
                )
        return outcomes

    def identity(self) -> Identity:
        """For one command's calls."""
        key = authority.new_key()
        own = self._signer.certify(OPERATOR, key.public_key(), days=1)
        trusted = certificate_pem(self._signer.certificate)
        return Identity(trusted, certificate_pem(own), authority.key_pem(key))

    def _adopt(self, roster: Roster, signed: bytes) -> None:
        self.roster, self._signed = roster, signed
        for name, host in roster.hosts.items():
            if host.address:
                self._targets[host.certified_name, host.address] = name

    def _certify(self, keys: Mapping[NodeId, ec.EllipticCurvePublicKey], days: float) -> None:
        fresh = {node: self._signer.certify(node_name(node), keys[node], days) for node in keys}
        self.publish(self._next(self.roster.graph, self._addresses(), fresh))

    def _next(
        self,
        graph: Adjacency,
        addresses: Mapping[NodeId, str | None],
        certificates: Mapping[NodeId, x509.Certificate],
    ) -> Roster:
        next_rank = max(self.roster.next_rank, max(graph) + 1)
        certificates = {**self._certificates(), **certificates}
        return make_roster(self.roster.version + 1, next_rank, graph, addresses, certificates)

    def _addresses(self) -> dict[NodeId, str | None]:
        return {node_id(name): host.address for name, host in self.roster.hosts.items()}

    def _certificates(self) -> dict[NodeId, x509.Certificate]:
        return {node_id(name): host.parsed for name, host in self.roster.hosts.items()}

    def _topology(self) -> tuple[str, int]:
        options = make_options(folders.read_settings(self._own))
        return options.topology, options.seed
