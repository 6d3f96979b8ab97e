"""The keys that scenarios of every kind share, and the hooks that a kind may override."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Protocol, Self

import tomli_w
from pydantic import Field, NonNegativeInt, PrivateAttr, field_serializer, model_validator

from chain.urls import redact_url
from dcm.consensus.node_names import name_successor
from dcm.consensus.succession import MAX_REPLACEMENTS
from dcm.errors import InputError, describe_unknown_name
from dcm.messages.serialization import Array
from dcm.network.settings import NetworkSettings
from dcm.settings import SettingsModel
from dcm.workload.private_data import LoadedSite, LoadedSites, SiteCheck, SiteFile
from dcm.workload.stake_settings import StakeSettings
from dcm.workload.summary import SummaryTable

_URL_PATTERN = re.compile(
    r"https?://([^/?#\s\[\]]+@)?([\w.-]+|\[[0-9a-f:]+\])(:\d{1,5})?([/?#]\S*)?", re.ASCII
)

MAX_ROUNDS = 10_000_000
RoundCount = Annotated[int, Field(ge=1, le=MAX_ROUNDS)]


class FittedModel(Protocol):
    def predict(self, data: Any, *, latent: bool = False) -> Array: ...


class PublishedFile(NamedTuple):
    content: bytes
    columns: Sequence[str]
    """The names of its columns, for the notice that they are published. Empty if they have no names."""


class ReplacementSettings(SettingsModel):
    """From `round` on, the honest aggregators approve a new, honest aggregator in place of `node`."""

    node: str
    round: NonNegativeInt


class Scenario(SettingsModel):
    """A validated scenario with every default filled in, and the content of its data files.

    `dcm.load` creates one, and passes `files`, `origin`, `table` and `stored_format` as validation context.
    """

    summary_type: ClassVar[type]
    """The TypedDict of this kind's fields in summary.json."""
    file_keys: ClassVar[tuple[str, ...]] = ()
    """The dotted keys whose values name data files."""
    message_hops: ClassVar[int] = 5
    """The number of consecutive messages in a round without faults."""

    kind: str
    name: Annotated[str, Field(max_length=200)] = "scenario"
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    signature: Literal["dsa", "ed25519", "none"] = "dsa"
    ledger: str = Field("embedded", repr=False)
    network: NetworkSettings = Field(default_factory=NetworkSettings)
    stake: StakeSettings = Field(default_factory=StakeSettings, exclude_if=lambda stake: not stake.deposit)
    replacements: Annotated[list[ReplacementSettings], Field(max_length=MAX_REPLACEMENTS)] = Field(
        default_factory=list, exclude_if=lambda replacements: not replacements
    )

    _files: Mapping[str, bytes] = PrivateAttr()
    _origin: str = PrivateAttr()
    _table: dict[str, Any] = PrivateAttr()
    _stored_format: int = PrivateAttr()

    def model_post_init(self, context: Any, /) -> None:
        self._files, self._origin, self._table = context["files"], context["origin"], context["table"]
        self._stored_format = context["stored_format"]

    @property
    def files(self) -> Mapping[str, bytes]:
        return self._files

    @property
    def origin(self) -> str:
        """The path or name that it was loaded from, for error messages."""
        return self._origin

    @property
    def table(self) -> dict[str, Any]:
        """The keys as they were given, without defaults."""
        return self._table

    @property
    def stored_format(self) -> int:
        """The format of the run directory that it was read from, or else the current format."""
        return self._stored_format

    @property
    def ledger_kind(self) -> Literal["embedded", "rpc", "none"]:
        return "embedded" if self.ledger == "embedded" else "none" if self.ledger == "none" else "rpc"

    @property
    def _has_ledger_url(self) -> bool:
        """`ledger = "web3"` is an external chain without a URL: the caller passes a Web3 object."""
        return self.ledger_kind == "rpc" and self.ledger != "web3"

    @property
    def default_pace(self) -> float:
        """The minimum duration of a live round in seconds, unless the caller sets one."""
        return 0.0

    @property
    def has_joins(self) -> bool:
        """Whether the scenario makes workers join after deployment."""
        return False

    @property
    def masked_sites(self) -> Sequence[str]:
        """The names of the workers whose results an audit can check only with their files."""
        return ()

    @property
    def private_sites(self) -> Sequence[str]:
        """The names of the workers that each need a private file, which is no part of the scenario."""
        return ()

    @field_serializer("ledger")
    def _serialize_ledger(self, ledger: str) -> str:
        """Only the scheme, host and port of a URL are stored: the rest may hold a token."""
        return redact_url(ledger) if self._has_ledger_url else ledger

    @classmethod
    def expand_defaults(cls, table: dict[str, Any]) -> None:
        """Insert the default entries of lists into `table`, so that their keys can be overridden."""

    @classmethod
    def list_replaced_keys(cls, table: Mapping[str, Any], key: str, value: Any) -> list[str]:
        """The other dotted keys of `table` that an override of `key` with `value` makes obsolete."""
        return []

    @classmethod
    def extract_inline_data(cls, table: dict[str, Any]) -> dict[str, bytes]:
        """Replace data given as Python objects in `table` by file names, and return those files."""
        return {}

    def serialize_site_data(self, data: Any) -> bytes:
        """Convert a site's DataFrame to the content of a file. Only for a kind with `private_sites`."""
        raise NotImplementedError

    def load_site(self, site: str, file: SiteFile) -> LoadedSite:
        """Parse and check a site's file. Only for a kind with `private_sites`."""
        raise NotImplementedError

    def create_site_check(self, site: str, file: SiteFile) -> SiteCheck:
        """Only for a kind with `private_sites`."""
        raise NotImplementedError

    def check_sites(self, sites: LoadedSites) -> None:
        """Raise InputError if the files of all sites, which one machine holds, contradict each other."""

    def get_warnings(self) -> list[str]:
        """A sentence for each entry that is valid but has no effect."""
        return []

    def get_published_files(self) -> Mapping[str, PublishedFile]:
        """`files`, reduced to the columns that the run reads. They give the same numbers."""
        return {name: PublishedFile(content, ()) for name, content in self.files.items()}

    def describe_disclosure(self) -> str | None:
        """A sentence that follows the notice of the published files."""
        return None

    def get_result_warnings(self, summary: Mapping[str, Any]) -> list[str]:
        """A sentence for each reason not to rely on the result, derived from audited fields of `summary`."""
        return []

    def describe_summary(self, summary: Mapping[str, Any]) -> Mapping[str, str]:
        """The sentences of `summary` by key, derived from audited fields, to show instead of stored text."""
        return {}

    def tabulate_summary(self, summary: Mapping[str, Any]) -> SummaryTable | None:
        return None

    def create_fitted_model(self, summary: Mapping[str, Any]) -> FittedModel:
        """The model that a run with this summary has fitted. Raises InputError if there is none."""
        raise InputError(f"{self.origin} fits no data.file, so it has no model to predict with")

    def to_toml(self) -> bytes:
        return tomli_w.dumps(self.model_dump(exclude_none=True)).encode()

    def check_stake(self) -> None:
        """Raise InputError unless workers can join, and no honest one can be silenced."""
        raise InputError(f"stake: a {self.kind} run admits no new workers, so nobody would pay a deposit")

    def check_network(self, aggregators: Collection[str], workers: Collection[str]) -> None:
        """Raise InputError unless `[network]` and `[[replacements]]` name only these nodes."""
        all_nodes = dict.fromkeys([*aggregators, *workers])
        for number, partition in enumerate(self.network.partitions, 1):
            names = [name for side in partition.sides for name in side]
            check_nodes(f"network.partitions.{number}.sides", names, all_nodes)
        check_nodes("network.twins", [twin.node for twin in self.network.twins], aggregators)
        for number, twin in enumerate(self.network.twins, 1):
            check_nodes(f"network.twins.{number}.side", twin.side, all_nodes)
        current_names = list(aggregators)
        for number, replacement in sorted(enumerate(self.replacements, 1), key=lambda item: item[1].round):
            check_nodes(f"replacements.{number}.node", [replacement.node], current_names)
            current_names[current_names.index(replacement.node)] = name_successor(replacement.node)

    @model_validator(mode="after")
    def _check_stake_is_supported(self) -> Self:
        if self.stake.deposit:
            self.check_stake()
        return self

    @model_validator(mode="after")
    def _check_ledger(self) -> Self:
        if self._has_ledger_url and not _URL_PATTERN.fullmatch(self.ledger):
            raise InputError(
                'ledger: write "embedded", "none", or a JSON-RPC URL that begins with http:// or https://'
            )
        if self.signature == "none" and self.ledger != "none":
            raise InputError('signature = "none" needs ledger = "none": the contract takes only signed votes')
        return self


def check_url(url: str) -> str:
    if not _URL_PATTERN.fullmatch(url):
        raise InputError("the chain's URL must begin with http:// or https:// and a host")
    return url


def check_nodes(key: str, names: Iterable[str], known_names: Collection[str]) -> None:
    """Raise InputError unless each of `names` is in `known_names` and occurs once."""
    seen_names = set()
    for name in names:
        if name not in known_names:
            raise InputError(f"{key}: {describe_unknown_name('node', name, known_names)}")
        if name in seen_names:
            raise InputError(f"{key}: {name} is named twice")
        seen_names.add(name)
