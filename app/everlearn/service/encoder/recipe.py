"""What a sentence-transformers folder says to do before and after its network.

The structs mirror its JSON files. They admit only the values that are supported here, so any other
setting is refused with an error that names it.
"""

import sys
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, TypeVar

from msgspec import Meta, Struct

from everlearn.service.encoder.folders import CONFIG, POOLING, TOKENIZER, WEIGHTS, Folder

BASIC_TOKENS = 256
MODULES, TOKENIZER_SETTINGS = "modules.json", "tokenizer_config.json"
MODEL_SETTINGS = "config_sentence_transformers.json"
TRANSFORMER_SETTINGS = [
    f"sentence_{family}_config.json"
    for family in ("bert", "roberta", "distilbert", "camembert", "albert", "xlm-roberta", "xlnet")
]

T = TypeVar("T")
Count = Annotated[int, Meta(gt=0)]
Mode = Literal["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]


@dataclass(frozen=True)
class Dense:
    weights: str
    bias: bool
    tanh: bool


Layer = Dense | Literal["normalize"]


@dataclass(frozen=True)
class Recipe:
    """Every setting, other than the weights, that affects an encoder's vectors."""

    tokens: int
    pooling: tuple[Mode, ...]
    lower_case: bool = False
    prompt: str = ""
    pool_prompt: bool = True
    layers: tuple[Layer, ...] = ()
    width: int | None = None
    files: tuple[str, ...] = field(default=(), compare=False)
    """The extra files that these settings depend on, which are hashed into the revision."""


class NetworkSettings(Struct):
    max_position_embeddings: Count = sys.maxsize


class Module(Struct):
    type: str
    path: str

    @property
    def kind(self) -> str:
        """Drops the module path of sentence-transformers' classes, as it varies by release."""
        own = self.type.startswith("sentence_transformers.")
        return self.type.rpartition(".")[2] if own else self.type


class ModelSettings(Struct):
    model_type: Literal["SentenceTransformer"] = "SentenceTransformer"
    prompts: dict[str, str | None] = {}
    default_prompt_name: str | None = None
    truncate_dim: Count | None = None


class TextMethod(Struct, forbid_unknown_fields=True):
    method: Literal["forward"]
    method_output_name: Literal["last_hidden_state"]


class TransformerSettings(Struct, forbid_unknown_fields=True):
    max_seq_length: Count | None = None
    do_lower_case: bool = False
    transformer_task: Literal["feature-extraction"] = "feature-extraction"
    modality_config: dict[Literal["text"], TextMethod] = {}
    module_output_name: Literal["token_embeddings"] = "token_embeddings"
    # These have no effect on the vectors of plain `encode`.
    model_args: dict[Literal["trust_remote_code"], bool] = {}
    unpad_inputs: bool | None = None
    query_length: int | None = None
    document_length: int | None = None


class TokenizerSettings(Struct):
    model_max_length: Annotated[float, Meta(ge=1)] | None = None  # 1e30 stands for no limit
    truncation_side: Literal["right"] = "right"
    do_lower_case: bool | None = None
    strip_accents: bool | None = None
    tokenize_chinese_chars: bool | None = None


class TokenizerFile(Struct):
    class Truncation(Struct):
        direction: Literal["Right"] = "Right"

    normalizer: dict[str, Any] | None = None
    truncation: Truncation | None = None


class PoolingSettings(Struct, forbid_unknown_fields=True):
    pooling_mode: Mode | tuple[Mode, ...] = ()
    include_prompt: bool = True
    embedding_dimension: int = 0
    # As written before sentence-transformers had `pooling_mode`.
    word_embedding_dimension: int = 0
    pooling_mode_cls_token: bool = False
    pooling_mode_max_tokens: bool = False
    pooling_mode_mean_tokens: bool = False
    pooling_mode_mean_sqrt_len_tokens: bool = False
    pooling_mode_weightedmean_tokens: bool = False
    pooling_mode_lasttoken: bool = False

    @property
    def modes(self) -> tuple[Mode, ...]:
        if isinstance(self.pooling_mode, str):
            return (self.pooling_mode,)
        flags: dict[Mode, bool] = {
            "cls": self.pooling_mode_cls_token,
            "max": self.pooling_mode_max_tokens,
            "mean": self.pooling_mode_mean_tokens,
            "mean_sqrt_len_tokens": self.pooling_mode_mean_sqrt_len_tokens,
            "weightedmean": self.pooling_mode_weightedmean_tokens,
            "lasttoken": self.pooling_mode_lasttoken,
        }
        return self.pooling_mode or tuple(mode for mode in flags if flags[mode]) or ("mean",)


class LayerSettings(Struct, forbid_unknown_fields=True):
    module_input_name: Literal["sentence_embedding"] = "sentence_embedding"
    module_output_name: Literal["sentence_embedding"] | None = None


class DenseSettings(LayerSettings):
    in_features: int = 0
    out_features: int = 0
    bias: bool = True
    activation_function: Literal[
        "torch.nn.modules.activation.Tanh", "torch.nn.modules.linear.Identity"
    ] = "torch.nn.modules.activation.Tanh"


def basic_recipe(folder: Folder) -> Recipe:
    """How release 0.1.0 read every encoder. Stored models depend on it, so it must not change."""
    positions = folder.read(CONFIG, NetworkSettings).max_position_embeddings
    first_token = folder.read(POOLING, dict[str, Any]).get("pooling_mode_cls_token")
    return Recipe(min(BASIC_TOKENS, positions), ("cls",) if first_token else ("mean",))


def full_recipe(folder: Folder) -> Recipe:
    """What `SentenceTransformer.encode` does with the folder."""
    files: list[str] = []

    def optional(file: str, shape: type[T], absent: T) -> T:
        if not folder.has(file):
            return absent
        files.append(file)
        return folder.read(file, shape)

    usual = [Module("Transformer", ""), Module("Pooling", "1_Pooling")]
    modules = optional(MODULES, list[Module], usual)
    if [Module(module.kind, module.path) for module in modules[:2]] != usual:
        raise ValueError(f"{MODULES} must start with a Transformer in '', then 1_Pooling")
    layers: list[Layer] = []
    for module in modules[2:]:
        settings, weights = f"{module.path}/{CONFIG}", f"{module.path}/{WEIGHTS}"
        if module.kind == "Normalize":
            optional(settings, LayerSettings, LayerSettings())
            layers.append("normalize")
        elif module.kind == "Dense":
            dense = folder.read(settings, DenseSettings)
            layers.append(Dense(weights, dense.bias, dense.activation_function.endswith("Tanh")))
            files += [settings, weights]
        else:
            raise ValueError(f"{MODULES} has {module.type}; only Dense and Normalize are supported")
    if layers[-1:] == ["normalize"]:
        layers.pop()  # every vector is normalised last anyway

    model = optional(MODEL_SETTINGS, ModelSettings, ModelSettings())
    prompts = {None: "", "query": "", "document": ""} | model.prompts  # the library's defaults
    if model.default_prompt_name not in prompts:
        raise ValueError(f"{MODEL_SETTINGS} has no prompt named {model.default_prompt_name!r}")
    prompt = prompts[model.default_prompt_name] or ""

    file = next(filter(folder.has, TRANSFORMER_SETTINGS), TRANSFORMER_SETTINGS[0])
    transformer = optional(file, TransformerSettings, TransformerSettings())
    tokenizer = optional(TOKENIZER_SETTINGS, TokenizerSettings, TokenizerSettings(BASIC_TOKENS))
    _check_agreement(tokenizer, folder.read(TOKENIZER, TokenizerFile).normalizer or {})
    positions = folder.read(CONFIG, NetworkSettings).max_position_embeddings
    tokens = transformer.max_seq_length or tokenizer.model_max_length or positions
    pooling = folder.read(POOLING, PoolingSettings)
    return Recipe(
        tokens=int(min(tokens, positions)),
        pooling=pooling.modes,
        lower_case=transformer.do_lower_case,
        prompt=prompt,
        pool_prompt=pooling.include_prompt or not prompt,
        layers=tuple(layers),
        width=model.truncate_dim,
        files=tuple(files),
    )


def _check_agreement(settings: TokenizerSettings, normalizer: dict[str, Any]) -> None:
    """Refuse tokenizer files that disagree, since either might be the one that is obeyed."""
    stated = {
        "lowercase": settings.do_lower_case,
        "strip_accents": settings.strip_accents,
        "handle_chinese_chars": settings.tokenize_chinese_chars,
    }
    for key, value in stated.items():
        if value is not None and normalizer.get(key, value) != value:
            raise ValueError(f"{TOKENIZER_SETTINGS} and {TOKENIZER} disagree about {key}")
