"""From TorchRec's whole models to files that a ranker reads."""

from __future__ import annotations

import os
import tempfile

from ._files import save
from ._foreign import Foreign, UnsupportedError, behaviour_of, class_name, refuse, require_unaltered, snapshot
from ._native import WrongType
from ._ranking import Ranker, require_rank
from ._reading import Path, Spec, to_path
from ._torchrec import from_torchrec

_DLRM, _DEEPFM = "torchrec.models.dlrm.", "torchrec.models.deepfm."
_MODELS = {_DLRM + "DLRM", _DEEPFM + "SimpleDeepFMNN"}
_PERCEPTRON = "torchrec.modules.mlp.Perceptron"
_LAYERS = {
    *(_DLRM + name for name in ("DenseArch", "InteractionArch", "InteractionDCNArch", "OverArch")),
    *(_DEEPFM + name for name in ("DenseArch", "FMInteractionArch", "OverArch")),
    *("torchrec.modules." + name for name in ("mlp.MLP", "crossnet.LowRankCrossNet")),
    *("torchrec.modules.deepfm." + name for name in ("DeepFM", "FactorizationMachine")),
    *(
        "torch.nn.modules." + name
        for name in ("linear.Linear", "container.Sequential", "container.ParameterList")
    ),
    _PERCEPTRON,
}
_ACTIVATIONS = {  # tensors do not show them, so they are checked here
    "dense_arch.model.1": "ReLU",
    "dense_arch.model.3": "ReLU",
    "inter_arch.deep_fm.dense_module.1": "ReLU",
    "over_arch.model.1": "Sigmoid",
}


def _uncompiled(module: Foreign) -> Foreign:
    return getattr(module, "_orig_mod", module)


def _model_in(module: Foreign) -> Foreign:
    module = _uncompiled(module)
    model = _uncompiled(module.model) if behaviour_of(module) == _DLRM + "DLRMTrain" else module
    if behaviour_of(model) not in _MODELS:
        refuse(f"{behaviour_of(model)} is not DLRM, DLRM_DCN or SimpleDeepFMNN")
    return model


def _require_known(path: str, layer: Foreign, is_deepfm: bool) -> None:
    behaviour = behaviour_of(layer)
    if is_deepfm and path in _ACTIVATIONS:
        is_known = behaviour == "torch.nn.modules.activation." + _ACTIVATIONS[path]
    else:
        is_known = behaviour in _LAYERS
    if not is_known:
        refuse(f"its submodule '{path}' is a {class_name(type(layer))}")
    if behaviour == _PERCEPTRON and getattr(layer._activation_fn, "__name__", None) != "relu":
        refuse(f"the activation of '{path}' is not relu")


def _dense_tensors(model: Foreign) -> dict[str, Foreign]:
    tensors = {}
    for name in ("dense_arch", "inter_arch", "over_arch"):
        part = _uncompiled(getattr(model, name))
        require_unaltered(part)
        for path, layer in part.named_modules(prefix=name):
            _require_known(path, layer, behaviour_of(model).startswith(_DEEPFM))
        for key, tensor in part.state_dict(prefix=name + ".").items():
            tensors[key] = snapshot(tensor, f"'{key}'")
    return tensors


def _save(model: Foreign, path: str, spec: Spec) -> None:
    if model._forward_hooks or model._forward_pre_hooks or "forward" in vars(model):
        refuse("it has forward hooks, or has had its forward replaced")
    tensors = _dense_tensors(model)
    collection = from_torchrec(model.sparse_arch.embedding_bag_collection)
    reader = model.inter_arch if behaviour_of(model).startswith(_DEEPFM) else model.sparse_arch
    wanted, found = list(reader.sparse_feature_names), list(collection._bind().blocks.keys)
    if wanted != found:
        refuse(f"it takes its features in the order {wanted}, but its tables give {found}")
    # Only a file that a ranker accepts may replace the old one.
    target = os.path.realpath(path)
    with tempfile.TemporaryDirectory(prefix=".kjt-", dir=os.path.dirname(target)) as folder:
        draft = os.path.join(folder, "model.safetensors")
        save(collection, draft, spec, tensors)
        Ranker(draft, mmap=True).score([])
        os.replace(draft, target)


def save_ranker(module: Foreign, path: Path, spec: Spec) -> None:
    """Writes TorchRec's DLRM, DLRM_DCN or SimpleDeepFMNN as a model for `Ranker`, the program and C.

    `spec` says how columns become the module's features, and its dense values in their order. A module whose
    scores kjt cannot reproduce raises a ValueError that says why.
    """
    require_rank("kjt.save_ranker")
    if not hasattr(module, "named_modules"):
        raise WrongType(f"save_ranker takes a model of TorchRec's, not {class_name(type(module))}")
    try:
        _save(_model_in(module), to_path(path), spec)
    except UnsupportedError as reason:
        raise ValueError(f"kjt cannot reproduce this {class_name(type(module))}: {reason}") from None
