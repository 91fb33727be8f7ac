"""Wrote a model for each spec here, which holds it as kjt spells it, with its side tables."""

from pathlib import Path

import kjt

for spec in Path().glob("*.json"):
    kjt.init(spec, spec.with_suffix(".safetensors"))
