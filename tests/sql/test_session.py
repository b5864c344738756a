"""Commands collect garbage seldom, so a session must let go of its tables by itself."""

import gc
import weakref

from gpuledger.metering.model.partitions import texts
from gpuledger.sql.session import Database


def test_a_session_that_is_over_keeps_no_input_alive():
    identities = texts(namespace=["ads"], pod=["train-0"], model=["H100"])
    alive = weakref.ref(identities)
    gc.disable()
    try:
        with Database(64).session() as session:
            assert len(session.table("stg_holder_models", identities=identities)) == 1
        del session, identities
        assert alive() is None
    finally:
        gc.enable()
