"""The settings of a table that is tested against its own negative controls."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from signrate.settings.model import Columns, Correction, Labels, Model, Share

Procedure = Literal[Correction, "fixed-sequence", "fallback", "empirical-process"]


class TableSettings(Model):
    """Everything that an analysis with `kind: negative_controls` can set."""

    kind: Literal["negative_controls"] = "negative_controls"
    source: str | None = None
    """A built-in data set."""
    path: str | None = None
    """A CSV, TSV, xlsx or Parquet table."""
    sheet: str | None = None
    """The sheet to read from a workbook."""
    statistic: Columns
    """The statistic's column, or a list of replicates, which are averaged."""
    minus: Columns = Field([])
    """A column to subtract from it; or a list of replicates, which are averaged."""
    direction: Literal["less", "greater", "two-sided"] = "less"
    """Whether hits are low, high or either."""
    label: str
    """The column that gives each row's role."""
    tested: Labels
    """The labels of the rows under investigation."""
    control: Labels
    """The labels of the negative controls."""
    second_control: Labels = Field([])
    """The labels of other negative controls, used only to check the first kind."""
    ignore: Labels | None = None
    """Labels to leave out; any further label is then an error."""
    id: str | None = None
    """The column that names the rows."""
    method: Procedure = "bh"
    """The multiple-testing procedure."""
    level: Share = 0.1
    """The error rate to hold."""
    fdp: Annotated[float, Field(ge=0, lt=1)] = 0.1
    """The share of false calls that lehmann-romano tolerates."""
    cutoff: float | Literal["median"] | None = None
    """For empirical-process, a value of the statistic from which to estimate the null share."""

    @model_validator(mode="after")
    def _nothing_required_is_empty(self) -> Self:
        for key in ("statistic", "tested", "control"):
            if not getattr(self, key):
                raise ValueError(f"`{key}` needs at least one name.")
        return self
