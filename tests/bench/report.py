"""The results as text, as a Markdown table and as a chart."""

import math
from html import escape

from timing import Role


def duration(seconds):
    unit, scale = next(
        each for each in (("s", 1), ("ms", 1e-3), ("us", 1e-6), ("ns", 1e-9)) if seconds >= each[1]
    )
    return f"{float(f'{seconds / scale:.3g}'):g} {unit}"


def details(race):
    lines = [f"{race.name}: {'; '.join(race.notes)}".removesuffix(": ")]
    ours = race.best(Role.C).median
    for each in race.timings:
        lines.append(
            f"  {each.name:28} {duration(each.median):>9} ±{each.spread / 2:4.0%} {each.median / ours:9.2f} x"
        )
    return "\n".join(lines)


def table(races):
    def timed(timing):
        return f"{duration(timing.median)} ±{timing.spread / 2:.0%}"

    def ratio(value):
        return f"{value:.2f}" if value else ""

    lines = ["| Workload | kjt | Fastest peer | Ratio | From Python | Also |", "|---" * 6 + "|"]
    for race in races:
        peer, ahead = race.best(Role.PEER), race.ratio(Role.C)
        cells = [
            race.name,
            timed(race.best(Role.C)),
            f"{peer.name}, {timed(peer)}" if peer else "",
            ratio(ahead),
        ]
        lines.append(
            "| " + " | ".join([*cells, ratio(race.ratio(Role.PYTHON)), "; ".join(race.notes)]) + " |"
        )
    return "\n".join(lines)


def means(races):
    lines = []
    for role, name in ((Role.C, "C"), (Role.PYTHON, "Python")):
        if ratios := [ratio for race in races if race.is_lookup and (ratio := race.ratio(role))]:
            mean = math.exp(sum(map(math.log, ratios)) / len(ratios))
            lines.append(
                f"{len(ratios)} lookups from {name}: geometric mean {mean:.2f}, lowest {min(ratios):.2f}"
            )
    return "\n".join(lines)


def chart(races, caption):
    """A bar for each race with a peer, from 1 x on a logarithmic axis."""
    ratios = {race.name: ratio for race in races if (ratio := race.ratio(Role.C))}
    top, step, origin, doubling, most = 50, 20, 300, 100, 16
    bottom = top + step * len(ratios)

    def place(ratio):
        return origin + doubling * math.log2(min(max(ratio, 0.5), most))

    def text(x, y, words, anchor="start"):
        return f'<text x="{x:.0f}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="740" height="{bottom + 30}" '
        'font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(10, 20, "Times faster than the fastest peer in the same run, from C"),
        text(10, 36, caption),
    ]
    for tick in (1, 2, 4, 8, most):
        parts += [
            f'<path d="M{place(tick):.0f} {top}V{bottom}" stroke="#ccc"/>',
            text(place(tick), bottom + 16, f"{tick} x", "middle"),
        ]
    for index, (name, ratio) in enumerate(ratios.items()):
        y, (left, right) = top + step * index, sorted((origin, place(ratio)))
        parts += [
            text(190, y + 14, name, "end"),
            f'<rect x="{left:.0f}" y="{y + 3}" width="{right - left:.0f}" height="14" fill="#2b6cb0"/>',
            text(right + 5, y + 14, f"{ratio:.1f}"),
        ]
    return "\n".join([*parts, "</svg>\n"])
