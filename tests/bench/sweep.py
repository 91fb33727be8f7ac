"""A grid of dims, batch sizes and bag lengths, to find shapes that are slow. It draws sweep.svg."""

import math
from dataclasses import replace

import numpy as np
from batches import draw_batch
from lookups import our_pooling, peers, pooled_collection
from timing import Role, race

DIMS = (1, 3, 4, 8, 12, 16, 24, 32, 64, 100, 128, 256)
BATCH_SIZES = (1, 16, 256, 2048, 16384)
LENGTHS = (0.5, 1, 2, 5, 10, 30, 100)
TABLES = (200_000, 50_000, 5_000, 100)


def draw_batches(batch_size, length):
    """Bags of one id, or else of Poisson lengths, in enough batches to keep the big table out of cache."""
    rng, shape = np.random.default_rng(9), (len(TABLES), batch_size)
    count = int(np.clip(100_000 / (batch_size * length), 2, 200))
    return [
        draw_batch(rng, TABLES, list(np.ones(shape, int) if length == 1 else rng.poisson(length, shape)))
        for _ in range(count)
    ]


def sweep(settings):
    step = 5 if settings.quick else 1
    settings = replace(settings, rounds=min(settings.rounds, 5), turn=0.004, pause=0.002)
    batches = {
        (batch_size, length): draw_batches(batch_size, length)
        for batch_size in BATCH_SIZES[: 3 if settings.quick else None]
        for length in LENGTHS[::step]
    }
    for dim in DIMS[::step]:
        ebc = pooled_collection(TABLES, dim)
        modules = {}
        for (batch_size, length), given in batches.items():
            name = f"sweep, dim {dim}, batch {batch_size}, length {length}"
            if not settings.wants(name):
                continue
            contenders = our_pooling(ebc, given, settings.threads)
            if settings.peers:
                contenders += peers().pooled(ebc, given, settings.threads, modules, slow_ones=False)
            result = race(name, contenders, settings)
            result.shape = (dim, batch_size, length)
            yield result


def summary(races):
    lines = []
    for role, name in ((Role.C, "C"), (Role.PYTHON, "Python")):
        if ratios := sorted((ratio, each.name) for each in races if (ratio := each.ratio(role))):
            mean = math.exp(np.mean(np.log([ratio for ratio, _ in ratios])))
            lines.append(f"Sweep from {name}: {len(ratios)} shapes, geometric mean {mean:.2f}. The lowest:")
            lines += [f"  {ratio:.2f} {name}" for ratio, name in ratios[:8]]
    return "\n".join(lines)


def picture(races, caption):
    """A panel for each batch size, with dims across and bag lengths down."""
    width, height, left, top = 44, 17, 130, 62
    panel = height * len(LENGTHS) + 10

    def text(x, y, words, anchor="middle"):
        return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{words}</text>'

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{left + width * len(DIMS) + 10}" '
        f'height="{top + panel * len(BATCH_SIZES)}" font-family="sans-serif" font-size="11">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(10, 18, "Times faster than the fastest peer in the same run, from C", "start"),
        text(10, 34, caption, "start"),
        text(left - 6, top - 6, "ids a bag | dim", "end"),
        *(text(left + width * i + width // 2, top - 6, dim) for i, dim in enumerate(DIMS)),
    ]
    for i, batch_size in enumerate(BATCH_SIZES):
        parts.append(text(10, top + panel * i + 12, f"batch {batch_size:,}", "start"))
        parts += [text(left - 6, top + panel * i + height * j + 12, n, "end") for j, n in enumerate(LENGTHS)]
    for each in races:
        if ratio := each.ratio(Role.C):
            dim, batch_size, length = each.shape
            x = left + width * DIMS.index(dim)
            y = top + panel * BATCH_SIZES.index(batch_size) + height * LENGTHS.index(length)
            light = 97 - 14 * min(abs(math.log2(ratio)), 2.5)
            colour = f"hsl({210 if ratio >= 1 else 10},70%,{light:.0f}%)"
            parts.append(
                f'<rect x="{x}" y="{y}" width="{width - 1}" height="{height - 1}" fill="{colour}"/>'
                + text(x + width // 2, y + 12, f"{ratio:.1f}")
            )
    return "\n".join([*parts, "</svg>\n"])
