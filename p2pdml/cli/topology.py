"""`p2pdml topology`: describe, check, draw or export a graph."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from p2pdml.topology.description import Description
    from p2pdml.topology.vocabulary import Graph

_PICTURES = (".png", ".svg", ".pdf")
_SHOWN_CUT_VERTICES = 8
_SHOWN_LABELS = 32
_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command(
    epilog="""\b
Examples:
  p2pdml topology knn:2 --nodes 32
  p2pdml topology hierarchical:4 --nodes 16 --draw hierarchy.png
  p2pdml topology small-world:2:0.2 --nodes 64 --export world.graphml
  p2pdml topology sites.txt --json"""
)
@click.argument("spec")
@click.option("--nodes", type=int, help="Learners.  [default: 4, or as many as the file has]")
@click.option("--seed", type=click.IntRange(min=0), default=0, help="Seeds the random topologies.")
@click.option("--json", "as_json", is_flag=True, help="Print the description as JSON.")
@click.option("--draw", "picture", type=_FILE, help="Save a picture: .png, .svg or .pdf.")
@click.option("--export", "copy", type=_FILE, help="Save the graph: .txt, .graphml or .json.")
@click.option("--overwrite", is_flag=True, help="Replace those files if they exist.")
def topology(
    spec: str,
    nodes: int | None,
    seed: int,
    as_json: bool,
    picture: Path | None,
    copy: Path | None,
    overwrite: bool,
) -> None:
    """Describe, check, draw or export a graph.

    SPEC is ring, knn:K, tree:R, mesh, star, hierarchical:R, random-regular:D, small-world:K:P,
    grid, or a graph file: an edge list, a .csv of links, .graphml or node-link .json.
    """
    import dataclasses
    import json

    from p2pdml.errors import InputError
    from p2pdml.topology.description import describe
    from p2pdml.topology.graphs import build
    from p2pdml.topology.writing import export

    if picture and picture.suffix.lower() not in _PICTURES:
        raise InputError(f"cannot draw to {picture.name!r}; end it in {', '.join(_PICTURES)}")
    for path in filter(None, (copy, picture)):
        if path.exists() and not overwrite:
            raise InputError(f"{str(path)!r} exists; choose another name, or pass --overwrite")
    graph = build(spec, nodes, seed)
    files = {copy: export(graph, copy)} if copy else {}
    files |= {picture: _picture(graph, picture)} if picture else {}
    for path, content in files.items():
        try:
            with path.open("wb" if overwrite else "xb") as file:
                file.write(content)
        except OSError as error:
            raise InputError(f"cannot write {str(path)!r}: {error.strerror}") from error
        click.echo(f"Saved {str(path)!r}", err=True)
    description, labels = describe(graph), _labels(graph)
    if as_json:
        click.echo(json.dumps(dataclasses.asdict(description) | {"labels": labels}, indent=2))
    else:
        _print(description, labels)


def _picture(graph: Graph, path: Path) -> bytes:
    import io

    from matplotlib.figure import Figure

    from p2pdml.topology.drawing import draw

    inches = 5 if len(graph) <= 48 else 8
    figure = Figure(figsize=(inches, inches))
    draw(graph, figure.add_axes((0, 0, 1, 1)))
    figure.savefig(content := io.BytesIO(), format=path.suffix[1:], dpi=150, bbox_inches="tight")
    return content.getvalue()


def _labels(graph: Graph) -> dict[str, str]:
    """The file's name for each node that a run calls something else."""
    from p2pdml.names import in_roster_order, node_name
    from p2pdml.topology.vocabulary import label

    labels = {node_name(node): label(graph, node) for node in in_roster_order(graph)}
    return {name: own for name, own in labels.items() if own != name}


def _print(description: Description, labels: dict[str, str]) -> None:
    degree, cuts = description.degree, description.cut_vertices
    shown = ", ".join(labels.get(name, name) for name in cuts[:_SHOWN_CUT_VERTICES])
    rows = {
        "Learners": f"{description.learners:,}",
        "Coordinators": f"{description.coordinators:,}",
        "Links": f"{description.links:,}",
        "Degree": f"{degree.min:,}"
        + (f" to {degree.max:,}, mean {degree.mean:,.2f}" if degree.max > degree.min else ""),
        "Diameter": ("" if description.diameter_is_exact else "at least ")
        + f"{description.diameter:,}",
        "Cut vertices": f"{len(cuts):,}: {shown}{', ...' * (len(cuts) > _SHOWN_CUT_VERTICES)}"
        if cuts
        else "none",
        "Full sync": f"{description.model_messages_per_full_sync:,} model messages",
    }
    if len(labels) <= _SHOWN_LABELS:
        rows |= labels
    for heading, text in rows.items():
        click.echo(f"{click.style(heading.ljust(14), bold=True)} {text}")
