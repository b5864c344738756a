"""A generated cluster, as its sources deliver it, for `gpuledger demo`."""
