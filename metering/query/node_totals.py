"""The totals of a finished day by node and user, which answer for those in place of activity."""

import pyarrow as pa

from gpuledger.metering.marts.summaries import Piece, Summary
from gpuledger.metering.model.mart_schemas import TOTALS
from gpuledger.metering.query.dimensions import OF_WORKLOAD
from gpuledger.metering.settings import MeteringSettings
from gpuledger.sql.session import result_of

SCHEMA = pa.schema(
    [field for field in TOTALS if field.name != "is_starting"]
    + [("node", pa.string()), ("user_name", pa.string())]
)


def summary(settings: MeteringSettings) -> Summary:
    values = {"bills_starting": settings.bill_from == "bound"}
    return Summary("node_totals", 1, SCHEMA, ("scopes", "activity"), _summed, values, 8192)


def _summed(piece: Piece) -> pa.Table:
    days = piece.windows().rows
    steps = days.append_column("step_id", days["day_at"])
    with piece.workspace.session() as session:
        return session.table(
            "summary_node_totals",
            activity=piece.table("activity"),
            shares=result_of("stg_whole_shares", scopes=piece.table("scopes"), steps=steps),
            steps=steps,
            dimensions=["node", "user"],
            bills_starting=piece.values["bills_starting"],
            **{f"only_{name}": None for name in OF_WORKLOAD},
        )
